//! The limits of RUN steps.

use super::{sandbox, words};
use crate::sandbox::can_build;

#[test]
fn a_step_sees_its_ulimits_and_its_shm_and_runs_again_when_they_change() {
    if !can_build() {
        return;
    }
    let sandbox = sandbox();
    let seen = |flags: &str| {
        let dockerfile = "FROM base\nRUN echo $(ulimit -n) $(grep -o 'shm .*size=[0-9]*k' /proc/mounts | cut -d= -f2) >/seen\n";
        sandbox.build(dockerfile, &words(&format!("{flags} -o ../out"))).succeeds();
        sandbox.shell("cat ../out/seen")
    };
    assert_eq!(seen("--ulimit nofile=100:200"), "100 65536k\n");
    assert_eq!(seen("--ulimit nofile=150:200"), "150 65536k\n");
    assert_eq!(seen("--ulimit nofile=150:200 --shm-size 2m"), "150 2048k\n");
}

#[test]
fn a_step_cannot_pass_its_memory() {
    if !can_build() {
        return;
    }
    let (sandbox, dockerfile) = (sandbox(), "FROM base\nRUN dd if=/dev/zero of=/dev/null bs=64M count=1\n");
    sandbox
        .build(dockerfile, &words("--resource memory=16m --memory-swap 16m"))
        .fails_with(&["exit code 137"]);
    sandbox.build(dockerfile, &words("-m 200m --cpu-quota 90000 --cpu-shares 512")).succeeds();
    sandbox.build(dockerfile, &["--resource", "cpuset-cpus=0"]).fails_with(&["cpuset-cpus=0", "supported"]);
}
