//! The binary inside a Docker container, as a CI job runs it. `docs/ci.md` states what this shows.

use overply_testkit::{BaseImage, Docker, Need, install_program, require};

use crate::sandbox::{Outcome, Sandbox};

const UNCONFINED: &str = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined";
const COPIES: &str = "FROM scratch\nCOPY base /\n";

#[test]
fn a_job_needs_privileges_only_for_run_steps() {
    if !require(&[Need::Docker, Need::BaseImage]) {
        return;
    }
    let (docker, sandbox) = (Docker::start(), Sandbox::new());
    sandbox.write("root/job/copies", COPIES);
    sandbox.write("root/job/runs", format!("{COPIES}RUN mkdir /a && echo ran >/a/note\nRUN mv /a /b\n"));
    let base = BaseImage::busybox().rootfs();
    sandbox
        .shell(&format!("cp -a {0}/. root; cp -a {0} root/job/base; mkdir -m 777 root/work", base.display()));
    install_program(&sandbox.context().join("root"), env!("CARGO_BIN_EXE_overply"));
    sandbox.shell("tar -cf root.tar -C root .");
    docker.run(&["import", sandbox.context().join("root.tar").to_str().unwrap(), "job"]);

    let job = |flags: &str, script: &str| {
        let mut run = docker.command();
        run.args([
            "run",
            "--rm",
            "--network=none",
            "-v",
            "/work",
            "-w",
            "/job",
            "-e",
            "OVERPLY_STORE=/work/store",
        ]);
        Outcome::of(run.args(flags.split_whitespace()).args(["job", "sh", "-ec", script]))
    };
    let script = "overply build -f copies -o type=oci,dest=/work/image.tar . && echo copied
                  overply build -f runs -o /work/out . && cat /work/out/b/note && overply doctor";
    let refused = job("", script).fails_with(&["CAP_SYS_ADMIN"]);
    assert_eq!(refused.stdout, "copied\n");
    for (flags, engine) in
        [("--cap-add SYS_ADMIN", "overlay"), ("-u 1000 --security-opt systempaths=unconfined", "classic")]
    {
        let printed = job(&format!("{flags} {UNCONFINED}"), script).succeeds().stdout;
        let words: Vec<&str> = printed.split_whitespace().collect();
        assert!(
            words.starts_with(&["copied", "ran"]) && words.windows(2).any(|pair| pair == ["engine", engine]),
            "{printed}"
        );
    }
}
