//! A private Docker daemon.

use std::fs;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::json;
use tempfile::TempDir;

use crate::base::add_blob;
use crate::command::stdout_of;
use crate::listing::Listing;
use crate::requirement::program;
use crate::server::Server;
use crate::unpack::{Unpacked, read_json};

/// Its own namespaces take every container and mount down with it. They also protect a Docker that the
/// host runs: `--bridge=none` deletes `docker0`, and dockerd would adopt a containerd found in `/run`.
const NAMESPACES: [&str; 6] = ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc"];
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const ISOLATE: &str = r#"mount -t tmpfs tmpfs /run && busybox ip link set lo up && exec "$@""#;

/// A Docker daemon with an empty store, stopped when dropped. It takes seconds to start, so use it well.
///
/// It has no network, not even the host's loopback; images go in through [`Self::load`].
/// Builds need `--network host`.
pub struct Docker {
    // Dropped before the directory that it uses.
    server: Server,
    dir: TempDir,
}

impl Docker {
    pub fn start() -> Self {
        // Not TMPDIR: socket paths below it must stay under 104 bytes.
        let dir = tempfile::tempdir_in("/var/tmp").expect("create Docker's directory");
        let at = |name: &str| dir.path().join(name);
        fs::write(at("daemon.json"), "{}").expect("write Docker's configuration");
        let mut dockerd = Command::new("sh");
        dockerd.args(["-c", ISOLATE, "sh"]).arg(program("dockerd"));
        dockerd.args(["--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"]);
        dockerd.args(["--exec-opt", "native.cgroupdriver=cgroupfs", "--host", &host_in(dir.path())]);
        dockerd.arg("--config-file").arg(at("daemon.json")).arg("--pidfile").arg(at("pid"));
        dockerd.arg("--data-root").arg(at("data")).arg("--exec-root").arg(at("exec"));
        let mut server = Server::start(&NAMESPACES, &dockerd, &at("log"));
        server.wait_for("API listen on");
        Self { server, dir }
    }

    /// Moves this thread, and all that it starts from now on, to the loopback of containers with `--network host`.
    pub fn share_network(&self) {
        let namespace = fs::File::open(format!("/proc/{}/ns/net", self.server.wrapper_id()));
        let namespace = namespace.expect("open Docker's network");
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
            .expect("enter Docker's network");
    }

    /// The value for `DOCKER_HOST`.
    pub fn host(&self) -> String {
        host_in(self.dir.path())
    }

    pub fn data_root(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    /// The `docker` client, aimed at this daemon, with BuildKit on.
    pub fn command(&self) -> Command {
        let mut docker = Command::new(program("docker"));
        docker.env_remove("DOCKER_CONTEXT").env("DOCKER_HOST", self.host()).env("DOCKER_BUILDKIT", "1");
        docker.env("DOCKER_CONFIG", self.dir.path().join("client"));
        docker
    }

    /// Runs a client command that must succeed, and returns its stdout.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        stdout_of(self.command().args(args))
    }

    /// `docker load`; returns what it printed.
    #[track_caller]
    pub fn load(&self, archive: &Path) -> String {
        stdout_of(self.command().args(["load", "-i"]).arg(archive))
    }

    /// An image of this daemon, unpacked by umoci, with its configuration exactly as Docker wrote it.
    #[track_caller]
    pub fn unpack(&self, image: &str) -> Unpacked {
        let saved = self.extract(&["save", image]);
        let listed = read_json(&saved.path().join("manifest.json"))[0].take();
        let layout = saved.path().join("layout");
        fs::create_dir_all(layout.join("blobs/sha256")).expect("create the layout");
        let add = |kind: &str, bytes: &[u8]| add_blob(&layout, kind, bytes).expect("write a blob");
        let read = |name: &serde_json::Value| {
            fs::read(saved.path().join(name.as_str().expect("a file name"))).expect("read the saved image")
        };

        let layers = listed["Layers"].as_array().into_iter().flatten().map(read).map(|bytes| {
            add(if bytes.starts_with(&GZIP_MAGIC) { "layer.v1.tar+gzip" } else { "layer.v1.tar" }, &bytes)
        });
        let config = add("config.v1+json", &read(&listed["Config"]));
        let manifest = json!({ "schemaVersion": 2, "config": config, "layers": layers.collect::<Vec<_>>() });
        let index = json!({ "manifests": [add("manifest.v1+json", manifest.to_string().as_bytes())] });
        fs::write(layout.join("index.json"), index.to_string()).expect("write the index");
        fs::write(layout.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#).expect("mark the layout");
        Unpacked::new(&layout)
    }

    /// A container's files, as Docker's own storage driver put them together.
    #[track_caller]
    pub fn files_of(&self, container: &str) -> Listing {
        Listing::of(self.extract(&["export", container]).path())
    }

    /// Extracts the tar that a client command writes.
    #[track_caller]
    fn extract(&self, args: &[&str]) -> TempDir {
        let scratch = || tempfile::tempdir_in(self.dir.path()).expect("create a scratch directory");
        let (holder, files) = (scratch(), scratch());
        let archive = holder.path().join("archive.tar");
        stdout_of(self.command().args(args).arg("-o").arg(&archive));
        let mut tar = Command::new("tar");
        tar.args(["--numeric-owner", "--xattrs", "--xattrs-include=*", "-xf"]).arg(archive);
        stdout_of(tar.arg("-C").arg(files.path()));
        files
    }
}

impl Drop for Docker {
    fn drop(&mut self) {
        // Control groups are the one thing that a killed daemon would leave behind.
        if let Ok(running) = self.command().args(["ps", "-q"]).output() {
            for id in String::from_utf8_lossy(&running.stdout).lines() {
                if let Err(error) = self.command().args(["rm", "-f", id]).output() {
                    eprintln!("cannot remove the container {id}: {error}");
                }
            }
        }
    }
}

fn host_in(dir: &Path) -> String {
    format!("unix://{}/docker.sock", dir.display())
}
