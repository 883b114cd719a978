//! Base images made from the host's own files, so that no test needs a hub.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::command::stdout_of;
use crate::digest::sha256;
use crate::requirement::program;

const PASSWD: &str = "root:x:0:0:root:/root:/bin/sh
app:x:1000:1000:app:/home/app:/bin/sh
other:x:1001:50:other:/home/other:/bin/sh
nobody:x:65534:65534:nobody:/nonexistent:/bin/false
";
const GROUP: &str = "root:x:0:\nstaff:x:50:app\napp:x:1000:\nnogroup:x:65534:\n";
const PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A one-layer image, cached under the target directory and shared by all tests: never change it.
///
/// Every file belongs to root. The users are `root`, `app` (1000:1000, also in `staff`, 50),
/// `other` (1001:50) and `nobody`. The command is `/bin/sh`.
#[derive(Clone, Debug)]
pub struct BaseImage {
    dir: PathBuf,
}

impl BaseImage {
    /// The tag inside [`Self::layout`].
    pub const TAG: &str = "latest";
    /// The name that loading [`Self::archive`] gives the image.
    pub const NAME: &str = "base:latest";

    /// Static busybox, with its applets in `/bin`.
    pub fn busybox() -> Self {
        Self::custom("busybox", |_| {})
    }

    /// Busybox plus host programs, such as GNU `mv`, which replace the applets of the same name.
    pub fn with_programs(names: &[&str]) -> Self {
        Self::custom(&format!("with-{}", names.join("-")), |root| {
            // Busybox's own shell prefers its applets to anything on PATH.
            for name in ["sh"].iter().chain(names) {
                install_program(root, name);
            }
        })
    }

    /// Busybox plus whatever `fill` puts into the root. `key` names the cached result: change it with `fill`.
    pub fn custom(key: &str, fill: impl FnOnce(&Path)) -> Self {
        let name = sha256(format!("{key}{}", include_str!("base.rs")).as_bytes()).expect("hash a string");
        let cache = cache_dir();
        let dir = cache.join(&name[..16]);
        let lock = File::create(dir.with_extension("lock")).expect("create the base image's lock");
        lock.lock().expect("lock the base image");
        if !dir.exists() {
            let staging = tempfile::tempdir_in(&cache).expect("create a directory for the base image");
            let root = staging.path().join("rootfs");
            write_busybox_root(&root).expect("write the busybox root");
            fill(&root);
            write_image(staging.path()).expect("write the base image");
            fs::set_permissions(staging.path(), Permissions::from_mode(0o755))
                .expect("open up the base image");
            fs::rename(staging.keep(), &dir).expect("publish the base image");
        }
        Self { dir }
    }

    /// The image as an OCI layout.
    pub fn layout(&self) -> PathBuf {
        self.dir.join("layout")
    }

    /// The value for `--build-context NAME=`.
    pub fn context(&self) -> String {
        format!("oci-layout://{}:{}", self.layout().display(), Self::TAG)
    }

    /// The image as one tar that both `docker load` and OCI tools read.
    pub fn archive(&self) -> PathBuf {
        self.dir.join("image.tar")
    }

    /// The image's files as a plain directory.
    pub fn rootfs(&self) -> PathBuf {
        self.dir.join("rootfs")
    }
}

/// Copies a host program, given by name or absolute path, into `root/bin` with the libraries that it loads.
pub fn install_program(root: &Path, name: &str) {
    let source = program(name);
    copy_file(&source, &root.join("bin").join(source.file_name().expect("a program has a name")));
    // ldd fails on a static program, which needs nothing more.
    let libraries = Command::new("ldd").arg(&source).output().expect("run ldd").stdout;
    for library in String::from_utf8_lossy(&libraries).split_whitespace() {
        if let Some(relative) = library.strip_prefix('/') {
            copy_file(Path::new(library), &root.join(relative));
        }
    }
}

fn copy_file(source: &Path, target: &Path) {
    fs::create_dir_all(target.parent().expect("a file has a parent")).expect("create a file's parents");
    // An applet's link would lead the copy into busybox itself.
    if target.symlink_metadata().is_ok() {
        fs::remove_file(target).expect("remove the file that a program replaces");
    }
    fs::copy(source, target).unwrap_or_else(|error| panic!("cannot copy {}: {error}", source.display()));
}

/// `target/testkit`, found from the test binary in `target/PROFILE/deps`.
fn cache_dir() -> PathBuf {
    let binary = std::env::current_exe().expect("find the test binary");
    let dir = binary.ancestors().nth(3).expect("test binaries live in the target directory").join("testkit");
    fs::create_dir_all(&dir).expect("create the cache of base images");
    dir
}

fn write_busybox_root(root: &Path) -> io::Result<()> {
    for dir in ["bin", "dev", "etc", "home", "proc", "root", "sys", "tmp", "usr/bin", "var"] {
        fs::create_dir_all(root.join(dir))?;
    }
    fs::set_permissions(root.join("tmp"), Permissions::from_mode(0o1777))?;
    fs::write(root.join("etc/passwd"), PASSWD)?;
    fs::write(root.join("etc/group"), GROUP)?;
    install_program(root, "busybox");
    for applet in stdout_of(Command::new(program("busybox")).arg("--list")).lines() {
        if applet != "busybox" {
            symlink("busybox", root.join("bin").join(applet))?;
        }
    }
    symlink("../../bin/env", root.join("usr/bin/env"))
}

/// Turns `dir/rootfs` into `dir/layout` and `dir/image.tar`.
fn write_image(dir: &Path) -> io::Result<()> {
    let layout = dir.join("layout");
    fs::create_dir_all(layout.join("blobs/sha256"))?;
    let tar = || {
        let mut tar = Command::new("tar");
        tar.current_dir(dir).args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner"]);
        tar.args(["--mtime=@1700000000", "--transform=s,^\\./,,S", "-cf"]);
        tar
    };
    stdout_of(tar().args(["layer", "-C", "rootfs", "."]));
    let diff_id = sha256(File::open(dir.join("layer"))?)?;
    stdout_of(Command::new("gzip").args(["-1", "-n"]).arg(dir.join("layer")));
    let layer = add_blob(&layout, "layer.v1.tar+gzip", &fs::read(dir.join("layer.gz"))?)?;
    fs::remove_file(dir.join("layer.gz"))?;

    let config = json!({
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "os": "linux",
        "created": "2023-11-14T22:13:20Z",
        "config": { "Env": [PATH], "Cmd": ["/bin/sh"] },
        "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{diff_id}")] },
        "history": [{ "created": "2023-11-14T22:13:20Z", "created_by": "test base" }],
    });
    let config = add_blob(&layout, "config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": config,
        "layers": [layer],
    });
    let mut manifest = add_blob(&layout, "manifest.v1+json", manifest.to_string().as_bytes())?;
    manifest["annotations"] = json!({
        "org.opencontainers.image.ref.name": BaseImage::TAG,
        "io.containerd.image.name": format!("docker.io/library/{}", BaseImage::NAME),
    });
    let for_docker = json!([{ "Config": blob_path(&config), "RepoTags": [BaseImage::NAME], "Layers": [blob_path(&layer)] }]);
    fs::write(layout.join("manifest.json"), for_docker.to_string())?;
    fs::write(layout.join("index.json"), json!({ "schemaVersion": 2, "manifests": [manifest] }).to_string())?;
    fs::write(layout.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#)?;
    stdout_of(tar().args([
        "image.tar",
        "-C",
        "layout",
        "oci-layout",
        "index.json",
        "manifest.json",
        "blobs",
    ]));
    Ok(())
}

pub(crate) fn add_blob(layout: &Path, kind: &str, bytes: &[u8]) -> io::Result<Value> {
    let descriptor = json!({
        "mediaType": format!("application/vnd.oci.image.{kind}"),
        "digest": format!("sha256:{}", sha256(bytes)?),
        "size": bytes.len(),
    });
    fs::write(layout.join(blob_path(&descriptor)), bytes)?;
    Ok(descriptor)
}

/// Where a layout keeps the blob that a descriptor names.
pub(crate) fn blob_path(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().expect("a descriptor has a digest").replace(':', "/"))
}
