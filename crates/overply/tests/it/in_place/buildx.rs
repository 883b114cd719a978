//! The image `overply:buildx`.

use std::process::Command;

use overply_testkit::{BaseImage, find_program};

use super::fixture::{Check, Cluster};
use crate::sandbox::{Outcome, Sandbox};

pub const CHECK: Check = ("buildx", serves_buildx);

/// As the `docker-container` driver starts and reaches it. That driver's `--privileged` fails on a host whose own
/// root lacks a capability, so the container gets only what it needs.
fn serves_buildx(cluster: &Cluster) {
    let run = "run --detach --name builder --network=host --volume=/var/lib/buildkit --cap-add=SYS_ADMIN \
               --security-opt=seccomp=unconfined --security-opt=apparmor=unconfined \
               --security-opt=systempaths=unconfined overply:buildx --allow-insecure-entitlement=network.host";
    cluster.docker.run(&Vec::from_iter(run.split_whitespace()));
    let wait =
        "for _ in $(seq 300); do buildctl debug workers && exec pasta --version; sleep 0.1; done; false";
    cluster.docker.run(&["exec", "builder", "sh", "-c", wait]);

    let sandbox = Sandbox::new();
    sandbox
        .write("Dockerfile", "FROM base AS run\nRUN hostname >/name\nFROM scratch\nCOPY --from=run /name /");
    let buildx = |args: &[&str]| {
        let mut client = Command::new(find_program("docker-buildx").unwrap());
        client.env("DOCKER_HOST", cluster.docker.host()).env("DOCKER_CONFIG", sandbox.path("client"));
        Outcome::of(client.current_dir(sandbox.context()).args(args)).succeeds()
    };
    buildx(&["create", "--name=inside", "--driver=remote", "docker-container://builder"]);
    let base = format!("--build-context=base={}", BaseImage::busybox().context());
    buildx(&["build", "--builder=inside", &base, "--output=out", "."]);
    assert_eq!(sandbox.shell("cat out/name"), "buildkitsandbox\n");
}
