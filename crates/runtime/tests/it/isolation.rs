use std::process::Command;

use overply_runtime::{Error, Mount, Network};
use overply_testkit::{Need, require, stdout_of};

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
    fixture.spec.extra_hosts = vec![("db".into(), Some([127, 0, 0, 9].into()))];
    fixture.spec.network = Network::Host;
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

#[test]
fn shows_our_cgroups_read_only() {
    let Some(fixture) = Fixture::new() else { return };
    assert_eq!(fixture.sh("cut -d: -f3 /proc/self/cgroup | sort -u"), "/\n");
    let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap();
    if let Some((_, path)) = memberships.lines().find_map(|line| line.split_once(":memory:")) {
        let limit = std::fs::read_to_string(format!("/sys/fs/cgroup/memory{path}/memory.limit_in_bytes"));
        assert_eq!(fixture.sh("cat /sys/fs/cgroup/memory/memory.limit_in_bytes"), limit.unwrap());
        fixture.refused("mkdir /sys/fs/cgroup/memory/new", "Read-only");
    }
    // Version 2, with the helper in a cgroup that has a limit of a kind that needs no controller.
    let name = fixture.dir.path().file_name().unwrap().to_str().unwrap().to_owned();
    let own = memberships.lines().find_map(|line| line.strip_prefix("0::")).unwrap();
    let cgroup = format!("/sys/fs/cgroup{own}/{name}");
    let mount = "mount -t tmpfs none /sys/fs; mkdir /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup";
    let enter = format!("mkdir {cgroup}; echo 7 >{cgroup}/cgroup.max.depth; echo $$ >{cgroup}/cgroup.procs");
    let fixture = fixture.unshared("-m", &format!("{mount}; {enter}"));
    let seen = fixture.run(&["sh", "-c", "cd /sys/fs/cgroup; cat cgroup.max.depth; mkdir new"]);
    stdout_of(Command::new("unshare").args(["-m", "sh", "-ec", &format!("{mount}; rmdir {cgroup}")]));
    let (_, seen) = seen.unwrap();
    assert!(seen.starts_with("7\n") && seen.contains("Read-only"), "{seen}");
}

/// Prints the errno of each `socket`, first called directly and then as 32-bit programs do.
#[cfg(target_arch = "x86_64")]
const SOCKETS: &str = r#"
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <net/if.h>
#include <sys/ioctl.h>
int calls[][3] = {{AF_INET, SOCK_STREAM, 0}, {AF_INET, SOCK_RAW, 1}, {AF_ALG, SOCK_SEQPACKET, 0}, {AF_VSOCK, SOCK_STREAM, 0}};
int main() {
    for (int i = 0; i < 4; i++) {
        int *call = calls[i], result;
        printf("%d/", socket(call[0], call[1], call[2]) < 0 ? errno : 0);
        __asm__ volatile("int $0x80" : "=a"(result) : "a"(102), "b"(1), "c"(call) : "memory", "r8", "r9", "r10", "r11");
        printf("%d ", result < 0 ? -result : 0);
        // It must be in the same network as the first socket.
        struct ifreq second = {.ifr_ifindex = 2};
        if (result >= 0 && (ioctl(result, SIOCGIFNAME, &second) == 0) != (ioctl(3, SIOCGIFNAME, &second) == 0)) return 1;
    }
}
"#;

#[test]
#[cfg(target_arch = "x86_64")]
fn refused_socket_families_are_refused_to_32_bit_programs_too() {
    let Some(mut fixture) = Fixture::new().filter(|_| require(&[Need::Program("gcc")])) else { return };
    fixture.write("sockets.c", SOCKETS.as_bytes(), 0o644);
    stdout_of(
        Command::new("gcc").args(["-static", "-o", "sockets", "sockets.c"]).current_dir(fixture.path("")),
    );
    assert_eq!(fixture.sh("/sockets"), "0/0 0/0 1/1 1/1 ");
    fixture.spec.user = "5".into();
    assert_eq!(fixture.sh("/sockets"), "0/0 1/1 1/1 1/1 ");
}
