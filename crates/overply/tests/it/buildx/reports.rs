//! Progress, warnings, errors and refusals.

use overply_testkit::{Need, require};

use super::{Builder, can_serve};
use crate::sandbox::Sandbox;

#[test]
fn steps_warnings_and_errors_show_with_their_lines() {
    if !can_serve() {
        return;
    }
    let Builder { sandbox, server: _server } = &Builder::start();
    let dockerfile = "FROM base AS app\nRUN echo fine\nRUN echo the reason; \\\n  exit 3\n";
    let shown =
        ["[app 1/2] RUN echo fine", " the reason\n", "Dockerfile:3", "4 | >>>   exit 3", "exit code: 3"];
    sandbox.buildx_build(dockerfile, &[]).fails_with(&shown);
    sandbox.buildx_build(dockerfile, &[]).fails_with(&["CACHED"]);
    sandbox.buildx_build("FROM base\nCOPYY a b\n", &[]).fails_with(&["Dockerfile:2", ">>> COPYY a b"]);
    let warned = sandbox.buildx_build("\nFROM base as a\n", &["--build-arg", "UNUSED=1"]).succeeds().stderr;
    let parts = ["2 warnings found", "UNUSED", "FromAsCasing", "(line 2)"];
    assert!(parts.iter().all(|part| warned.contains(part)), "{warned}");

    let checked = sandbox.buildx_build("FROM base AS App\nRUN exit 1\n", &["--check"]).fails_with(&[]).stdout;
    assert!(checked.contains("StageNameCasing") && checked.contains(">>> FROM base AS App"), "{checked}");
    sandbox.buildx_build("FROM base\nRUN exit 1\n", &["--check"]).succeeds();
}

#[test]
fn a_server_that_reuses_steps_says_why() {
    if !can_serve() || !require(&[Need::Path("/dev/fuse")]) {
        return;
    }
    let Builder { sandbox, server: _server } =
        &Builder::start_with(Sandbox::new().with_env("OVERPLY_REUSE_STEPS", "1"), &[]);
    let build = |script| {
        sandbox.shell(script);
        sandbox.buildx_build("FROM base\nCOPY . /app\nRUN cp /app/needs /made\n", &[]).succeeds().stderr
    };
    build("echo 1 >needs; echo 1 >README");
    for (script, reason) in [
        ("echo 2 >README", "reused: the only changed file was not read"),
        ("echo 2 >needs", "it read /app/needs, which changed its content"),
    ] {
        let log = build(script);
        assert!(log.contains(reason), "{log}");
    }
}

#[test]
fn flags_reach_the_build_or_are_refused_by_name() {
    if !can_serve() {
        return;
    }
    let Builder { sandbox, server: _server } = &Builder::start();
    let dockerfile = "FROM base AS one\nARG A\nRUN echo $A $(ulimit -n) $(grep -w db /etc/hosts) $(ls /sys/class/net) \
                      $(df -k /dev/shm | awk 'END { print $2 }') .\nFROM base\nRUN false\n";
    let flags =
        "--target one --build-arg A=a --ulimit nofile=99 --add-host db=10.1.2.3 --network none --shm-size 2m";
    let log = sandbox.buildx_build(dockerfile, &Vec::from_iter(flags.split(' '))).succeeds().stderr;
    assert!(log.contains(" a 99 10.1.2.3 db lo 2048 ."), "{log}");
    for (flag, named) in [
        ("--build-arg=BUILDKIT_SYNTAX=example.test/other", "example.test/other"),
        ("--cache-to=type=s3,bucket=b", "s3"),
        ("--sbom=true", "SBOM"),
        ("--cgroup-parent=x", "--cgroup-parent"),
        ("--call=outline", "outline"),
        ("--output=type=oci,dest=../x,colour=red", "colour"),
    ] {
        sandbox.buildx_build("FROM base\n", &[flag]).fails_with(&[named, "support"]);
    }
    sandbox.buildx(&["history", "ls"]).fails_with(&["not support", "ListenBuildHistory"]);
    sandbox.write("Dockerfile.rego", "package docker\ndecision := {\"allow\": false}\n");
    sandbox.buildx_build("FROM base\n", &[]).fails_with(&["source policies are not supported"]);
    sandbox.buildx_build("FROM base\n", &["--policy", "disabled=true"]).succeeds();
}
