//! A Docker with our image, and jobs in its containers.

use std::fs;
use std::process::Command;

use overply_testkit::{BaseImage, Docker, Need, Registry, Unpacked, require, stdout_of};

use crate::sandbox::{Outcome, Sandbox};

pub type Check = (&'static str, fn(&Cluster));

/// `overply build` of the job's Dockerfile, still without the context.
pub const BUILD: &str = "overply build -f /builds/Dockerfile --build-context base=oci-layout:///base:latest";
pub const TO_ARCHIVE: &str = "-o type=oci,dest=/builds/job.tar";

pub struct Cluster {
    pub docker: Docker,
    /// It has the image `base`.
    pub registry: Registry,
}

impl Cluster {
    pub fn start() -> Option<Self> {
        let programs = ["git", "skopeo", "docker-buildx"].map(Need::Program);
        if !require(&[Need::Docker, Need::BaseImage, Need::Umoci, Need::Registry]) || !require(&programs) {
            return None;
        }
        let (sandbox, script) = (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/image"));
        let archive = sandbox.path("images.tar");
        Outcome::of(Command::new(script).arg(&archive).env("OVERPLY", env!("CARGO_BIN_EXE_overply")))
            .succeeds();
        let docker = Docker::start();
        docker.load(&archive);
        docker.share_network();
        let registry = Registry::start();
        let (from, to) = (BaseImage::busybox().layout(), format!("docker://{}/base", registry.address()));
        let from = format!("oci:{}:latest", from.display());
        stdout_of(Command::new("skopeo").args(["copy", "--dest-tls-verify=false", &from, &to]));
        Some(Self { docker, registry })
    }

    /// `docker run` with the sandbox at `/builds`, as GitLab has its checkout. Only `flags` add to the defaults.
    pub fn container(&self, sandbox: &Sandbox, flags: &[&str]) -> Command {
        let mut run = self.docker.command();
        // The daemon's network holds nothing but the test's own servers.
        run.args(["run", "--rm", "--network=host", "-v", &format!("{}:/builds", sandbox.path("").display())]);
        run.args(["-v", &format!("{}:/base:ro", (sandbox.base)().layout().display())]).args(flags);
        run
    }

    /// A shell script that starts in the context.
    pub fn job(&self, sandbox: &Sandbox, flags: &[&str], script: &str) -> Outcome {
        let shell = ["-w", "/builds/context", "--entrypoint=", "overply:kaniko-debug", "sh", "-ec", script];
        Outcome::of(self.container(sandbox, flags).args(shell))
    }

    pub fn build(&self, sandbox: &Sandbox, dockerfile: &str, flags: &[&str], options: &str) -> Outcome {
        fs::write(sandbox.path("Dockerfile"), dockerfile).unwrap();
        self.job(sandbox, flags, &format!("{BUILD} {TO_ARCHIVE} {options} ."))
    }
}

pub fn built(sandbox: &Sandbox) -> Unpacked {
    Unpacked::new(&sandbox.path("job.tar"))
}
