//! Telling a container, whose root may be replaced, from a host.
//!
//! Hints such as `/.dockerenv` prove nothing: machines are made from container images too. So every one of
//! several properties must hold, each of which a host lacks.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::thread::CapabilitySet;

use super::mount_table::{self, MountEntry};

/// The kernel's `PROC_PID_INIT_INO`.
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
const DISK_FILESYSTEMS: [&str; 6] = ["ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs"];
/// Container runtimes mount these.
pub(super) const NETWORK_FILES: [&str; 3] = ["/etc/hosts", "/etc/resolv.conf", "/etc/hostname"];

pub(super) fn obstacle() -> Option<String> {
    let found = std::fs::metadata("/proc/self/ns/pid").ok().zip(mount_table::read().ok());
    let sign = found.map_or(Some("/proc cannot be read"), |(namespace, mounts)| {
        sign_of_a_host(namespace.ino(), &mounts, Path::new("/run/systemd/system").exists())
    });
    if let Some(sign) = sign {
        return Some(format!(
            "it replaces the root filesystem, and this is not a throwaway container ({sign})"
        ));
    }
    let needed = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::KILL
        | CapabilitySet::SETGID
        | CapabilitySet::SETUID;
    let missing: Vec<&str> =
        needed.difference(held_capabilities()).iter_names().map(|(name, _)| name).collect();
    (!missing.is_empty() || !rustix::process::geteuid().is_root()).then(|| {
        format!("it needs root with a default container's capabilities, and lacks [{}]", missing.join(", "))
    })
}

pub(super) fn held_capabilities() -> CapabilitySet {
    rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective)
}

fn sign_of_a_host(pid_namespace: u64, mounts: &[MountEntry], has_systemd: bool) -> Option<&'static str> {
    let at = |path: &str| mounts.iter().rfind(|mount| mount.point == Path::new(path));
    let is_disk =
        |root: &MountEntry| root.root == Path::new("/") && DISK_FILESYSTEMS.contains(&&*root.filesystem);
    let signs = [
        (pid_namespace == HOST_PID_NAMESPACE, "it sees the host's processes"),
        (at("/").is_none_or(is_disk), "its root is a whole disk or a chroot"),
        (
            NETWORK_FILES[..2].iter().any(|path| at(path).is_none()),
            "no runtime has mounted /etc/hosts and /etc/resolv.conf",
        ),
        (has_systemd, "systemd runs here"),
    ];
    signs.into_iter().find_map(|(shows, sign)| shows.then_some(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OVERLAY: &str = "1 0 0:5 / / rw - overlay overlay rw\n";
    const DISK: &str = "1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n";
    const FILES: &str = "2 1 8:1 /a\\040b/hosts /etc/hosts rw - ext4 /dev/sda1 rw\n\
                         3 1 8:1 /a\\040b/resolv.conf /etc/resolv.conf rw - ext4 /dev/sda1 rw\n";

    #[test]
    fn one_sign_of_a_host_is_enough() {
        let sign = |namespace, table: &[&str], has_systemd| {
            sign_of_a_host(namespace, &mount_table::parse(table.concat().as_bytes()), has_systemd)
        };
        assert_eq!(sign(1, &[OVERLAY, FILES], false), None);
        assert!(sign(HOST_PID_NAMESPACE, &[OVERLAY, FILES], false).is_some());
        assert!(sign(1, &[OVERLAY, FILES], true).is_some());
        for table in [&[DISK, FILES][..], &[FILES], &[OVERLAY]] {
            assert!(sign(1, table, false).is_some(), "{table:?}");
        }
        assert_eq!(mount_table::parse(FILES.as_bytes())[0].root, Path::new("/a b/hosts"));
    }
}
