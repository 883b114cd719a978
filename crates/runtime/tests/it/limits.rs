//! Limits, as the container meets them.

use overply_runtime::{Exit, Limits};

use crate::Fixture;

#[test]
fn ulimits_and_the_size_of_shm_hold() {
    let Some(mut fixture) = Fixture::new() else { return };
    let ulimits = ["nofile=9", "nofile=100:200", "core=0"].map(|text| text.parse().unwrap()).to_vec();
    fixture.spec.limits = Limits { ulimits, shm_size: Some(1 << 20), ..Limits::default() };
    assert_eq!(fixture.sh("ulimit -Sn; ulimit -Hn; ulimit -Hc"), "100\n200\n0\n");
    fixture.refused("dd if=/dev/zero of=/dev/shm/big bs=1M count=2", "No space left");
}

#[test]
fn cgroup_limits_hold_or_are_refused() {
    let Some(mut fixture) = Fixture::new() else { return };
    fixture.spec.limits = Limits {
        memory: Some(16 << 20),
        memory_swap: Some(16 << 20),
        cpu_quota: Some(50_000),
        pids: Some(4),
        ..Limits::default()
    };
    if let Err(refusal) = fixture.spec.limits.check() {
        assert_eq!(fixture.run(&["true"]), Err(refusal));
        return;
    }
    let quota = fixture.sh("cd /sys/fs/cgroup; cat cpu.max 2>/dev/null || cat cpu/cpu.cfs_quota_us");
    assert!(quota.starts_with("50000"), "{quota}");
    fixture.refused("for n in 1 2 3 4; do sleep 9 & done", "fork");
    let (exit, _) = fixture.run(&["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"]).unwrap();
    assert_eq!(exit, Exit::Signal(9));
}

#[test]
fn a_limit_is_refused_without_cgroups() {
    let Some(fixture) = Fixture::new() else { return };
    let mut fixture = fixture.unshared("--mount", "mount -t tmpfs none /sys/fs/cgroup");
    fixture.spec.limits.pids = Some(4);
    assert!(fixture.run(&["true"]).unwrap_err().to_string().starts_with("cannot limit pids here"));
}
