use overply_runtime::{Error, Mount, Network};

use crate::Fixture;

#[test]
fn has_dockers_capabilities_and_filter() {
    let Some(fixture) = Fixture::new() else { return };
    let status = fixture.sh("cat /proc/self/status");
    for line in ["CapEff:\t00000000a80425fb", "CapBnd:\t00000000a80425fb", "NoNewPrivs:\t0", "Seccomp:\t2"] {
        assert!(status.contains(line), "{line} in {status}");
    }
    fixture.refused("unshare -U true", "not permitted");
    assert_eq!(fixture.sh("hostname; ls /proc/self/fd; ls /sys/firmware"), "overply\n0\n1\n2\n3\n");
    assert!(fixture.sh("grep ' /proc/sys ' /proc/mounts").contains(" ro,"));
}

#[test]
fn has_the_filesystems_devices_and_links_of_the_oci_specification() {
    let Some(fixture) = Fixture::new() else { return };
    assert_eq!(fixture.sh("stat -fc %T /proc /sys /dev/pts /dev/shm"), "proc\nsysfs\ndevpts\ntmpfs\n");
    assert_eq!(
        fixture.sh("cd /dev; echo $(stat -Lc %t:%T=%a null zero full random urandom tty ptmx)"),
        "1:3=666 1:5=666 1:7=666 1:8=666 1:9=666 5:0=666 5:2=666\n"
    );
    assert_eq!(
        fixture.sh("echo $(for link in fd stdin stdout stderr; do readlink /dev/$link; done)"),
        "/proc/self/fd /proc/self/fd/0 /proc/self/fd/1 /proc/self/fd/2\n"
    );
}

#[test]
fn only_the_standard_devices_open() {
    let Some(fixture) = Fixture::new() else { return };
    let check = |fixture: &Fixture| {
        fixture.sh("echo > /dev/null; head -c1 /dev/zero /dev/urandom > /dev/null; : <> /dev/ptmx");
        // A number for local use, with no driver: unguarded, it would fail with "No such device".
        for node in ["/node", "/dev/node"] {
            let (_, output) =
                fixture.run(&["sh", "-c", &format!("mknod {node} b 60 0; cat {node}; rm {node}")]).unwrap();
            assert!(
                output.contains("open") && (output.contains("permitted") || output.contains("denied")),
                "{output}"
            );
        }
    };
    check(&fixture);
    check(&fixture.unshared("-m", "mount -t tmpfs none /sys/fs/cgroup"));
}

#[test]
fn the_network_is_the_hosts_or_only_loopback() {
    let Some(mut fixture) = Fixture::new() else { return };
    fixture.spec.extra_hosts = vec![("db".into(), [127, 0, 0, 9].into())];
    let host = std::fs::read_link("/proc/self/ns/net").unwrap();
    assert_eq!(fixture.sh("readlink /proc/self/ns/net").trim(), host.to_str().unwrap());
    assert_eq!(
        fixture.sh("cat /etc/resolv.conf"),
        std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default()
    );
    assert_eq!(fixture.sh("grep -w db /etc/hosts"), "127.0.0.9\tdb\n");
    fixture.spec.network = Network::None;
    assert_eq!(fixture.sh("ls /sys/class/net; cat /sys/class/net/lo/flags"), "lo\n0x9\n");
    assert_eq!(fixture.sh("cat /proc/sys/net/ipv4/ip_unprivileged_port_start"), "0\n");
}

#[test]
fn works_in_a_user_namespace_with_a_single_id() {
    let Some(mut fixture) = Fixture::new().map(|fixture| fixture.unshared("-Urm", "")) else { return };
    fixture.spec.read_only = true;
    fixture.spec.mounts = vec![Mount::Tmpfs { target: "/scratch".into(), options: Vec::new() }];
    for network in [Network::Host, Network::None] {
        fixture.spec.network = network;
        assert_eq!(fixture.sh("echo > /dev/null; touch /scratch/a; test -d /sys/class; id -u"), "0\n");
        fixture.refused("touch /a", "Read-only");
    }
    fixture.spec.user = "5:6".into();
    assert_eq!(fixture.run(&["true"]), Err(Error::UnmappedUser { uid: 5, gid: 6 }));
}
