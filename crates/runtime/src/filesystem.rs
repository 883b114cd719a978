//! The container's view of files: Docker's system mounts, the caller's mounts, and the hidden parts of both.

use std::path::{Path, PathBuf};

use libcontainer::oci_spec::runtime as oci;
use libcontainer::rootfs::RootFS;
use libcontainer::rootfs::utils::default_devices;
use libcontainer::syscall::Syscall;
use libcontainer::syscall::linux::LinuxSyscall;
use rustix::fs::{AtFlags, CWD, FileType, OFlags, StatVfsMountFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags};

use crate::cgroup_view::CgroupView;
use crate::error::{Context, Error, Result, root_cause};
use crate::in_root::Root;
use crate::limits::Limits;
use crate::spec::{Mount, Spec};

pub(crate) const SYSTEM_DIRECTORIES: [&str; 3] = ["/dev", "/proc", "/sys"];

const READ_ONLY_PATHS: [&str; 5] = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];
const MASKED_PATHS: [&str; 12] = [
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];

/// Splits the generated files of `/etc` into ordinary mounts, and those that must cover a link itself, because
/// it leads where no file can be mounted. Where the image has a directory of that name, it stays.
pub(crate) fn sort_out_links(root: &Root, mut files: Vec<Mount>) -> (Vec<Mount>, Vec<Mount>) {
    let is_directory = |path: &Path, flags| root.at(path, OFlags::PATH | OFlags::DIRECTORY | flags);
    files.retain(|file| is_directory(file.target(), OFlags::NOFOLLOW).is_err());
    let mut taken = SYSTEM_DIRECTORIES.map(PathBuf::from).to_vec();
    files.into_iter().partition(|file| {
        let is_link = root
            .at(file.target(), OFlags::PATH | OFlags::NOFOLLOW)
            .and_then(rustix::fs::fstat)
            .is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_symlink());
        let Ok(end) = root.resolve(file.target()) else { return !is_link };
        let is_free = !taken.iter().any(|other| end.starts_with(other))
            && is_directory(&end, OFlags::empty()).is_err()
            && !matches!(root.at(&end, OFlags::PATH), Err(Errno::NOTDIR));
        taken.push(end);
        is_free || !is_link
    })
}

/// Checks the mounts, frees their targets of the image's links, and puts parents first.
pub(crate) fn settle_mounts(root: &Root, mounts: &mut [Mount]) -> Result<()> {
    for mount in mounts.iter_mut() {
        if let Mount::Bind { source, .. } = mount {
            *source = source.canonicalize().cannot(format_args!("mount {source:?}"))?;
        }
        let (Mount::Bind { target, .. } | Mount::Tmpfs { target, .. }) = mount;
        let action = format!("mount on {target:?}");
        *target = root.resolve(target).cannot(&action)?;
        if target == Path::new("/") || target == Path::new("/dev") || target.starts_with("/proc") {
            return Err(Error::setup(action, "/, /dev and /proc belong to the container"));
        }
    }
    mounts.sort_by_key(|mount| mount.target().components().count());
    inherit_tmpfs_modes(root, mounts);
    Ok(())
}

/// As under runc, a tmpfs takes the mode of the image's directory that it covers, unless it is given one.
fn inherit_tmpfs_modes(root: &Root, mounts: &mut [Mount]) {
    let mut hidden = SYSTEM_DIRECTORIES.map(PathBuf::from).to_vec();
    for mount in mounts {
        if let Mount::Tmpfs { target, options } = mount
            && !hidden.iter().any(|earlier| target.starts_with(earlier))
            && let Ok(covered) = root.at(target, OFlags::PATH).and_then(rustix::fs::fstat)
            && !options.iter().any(|option| option.starts_with("mode="))
        {
            options.push(format!("mode={:o}", covered.st_mode & 0o7777));
        }
        hidden.push(mount.target().to_owned());
    }
}

/// What decides the container's mounts, beside its `Spec`.
pub(crate) struct Extras<'a> {
    pub devices_filtered: bool,
    pub shares_network: bool,
    pub link_covers: &'a [Mount],
    pub cgroups: &'a CgroupView,
}

/// Mounts everything and makes the root filesystem this process's root.
pub(crate) fn enter(spec: &Spec, extras: &Extras<'_>) -> Result<()> {
    let in_user_namespace = libcontainer::utils::is_in_new_userns().cannot("read /proc/self/uid_map")?;
    // Without the cgroup, only `nodev` keeps a node that the command creates from opening the host's disks.
    let nodev = !extras.devices_filtered && !in_user_namespace;
    let preparer = RootFS::new();
    // What the host mounts later beneath a bound directory stays out, as under Docker.
    let mut linux = oci::Linux::default();
    linux.set_rootfs_propagation(Some("private".into()));
    let with_mounts = |mounts| {
        let mut bundle = oci::Spec::default();
        bundle.set_mounts(Some(mounts));
        bundle
    };
    // Devices and their links are made before any of the caller's mounts can stand in their way.
    let system = with_mounts(system_mounts(&spec.limits, extras.shares_network, in_user_namespace));
    preparer
        .prepare_rootfs(&system, &spec.rootfs, in_user_namespace, false)
        .cannot("mount /proc, /dev and /sys")?;
    extras.cgroups.mount(&spec.rootfs).cannot("mount /sys/fs/cgroup")?;
    extras.link_covers.iter().try_for_each(|cover| cover_link(&spec.rootfs, cover))?;
    let own = with_mounts(spec.mounts.iter().map(|mount| own_mount(mount, nodev)).collect());
    preparer.mount_to_rootfs(&linux, &own, &spec.rootfs, false).map_err(|error| blame(spec, &error))?;
    LinuxSyscall.pivot_rootfs(&spec.rootfs).cannot("enter the root filesystem")?;

    let cwd = Path::new("/").join(&spec.cwd);
    std::fs::create_dir_all(&cwd)
        .and_then(|()| std::env::set_current_dir(&cwd))
        .cannot(format_args!("use {cwd:?} as the working directory"))?;
    if nodev {
        forbid_other_devices()?;
    }
    hide_kernel_files()?;
    if spec.read_only {
        restrict("/", MountFlags::RDONLY).cannot("make the root filesystem read-only")?;
    }
    Ok(())
}

fn cover_link(rootfs: &Path, cover: &Mount) -> Result<()> {
    let Mount::Bind { source, target, .. } = cover else { return Ok(()) };
    let action = format!("mount on {target:?}");
    let link = Root::open(rootfs)?.at(target, OFlags::PATH | OFlags::NOFOLLOW).cannot(&action)?;
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    rustix::mount::open_tree(CWD, source, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)
        .and_then(|file| rustix::mount::move_mount(file, "", link, "", flags))
        .cannot(action)
}

/// libcontainer does not say which mount failed: it is the first whose target is not a mount point.
fn blame(spec: &Spec, error: &dyn std::error::Error) -> Error {
    let is_mounted = |mount: &&Mount| {
        let target = spec.rootfs.join(mount.target().strip_prefix("/").unwrap_or(mount.target()));
        rustix::fs::statx(CWD, target, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
            .is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    };
    let action = match spec.mounts.iter().find(|mount| !is_mounted(mount)) {
        Some(Mount::Bind { source, target, .. }) => format!("mount {source:?} on {target:?}"),
        Some(Mount::Tmpfs { target, options }) => {
            format!("mount a tmpfs with {:?} on {target:?}", options.join(","))
        }
        None => "mount the root filesystem".into(),
    };
    Error::setup(action, root_cause(error))
}

fn system_mounts(limits: &Limits, shares_network: bool, in_user_namespace: bool) -> Vec<oci::Mount> {
    let new = |kind: &str, target: &str, options: &str| oci_mount(kind, kind, target, options.split(','));
    // A user namespace may not map the group tty, nor mount sysfs for a network that it does not own.
    let tty_group = if in_user_namespace { "" } else { ",gid=5" };
    let sys = if in_user_namespace && shares_network {
        oci_mount("bind", "/sys", "/sys", ["rbind", "rro", "rnosuid", "rnoexec", "rnodev"])
    } else {
        new("sysfs", "/sys", "nosuid,noexec,nodev,ro")
    };
    let shm_size = limits.shm_size.unwrap_or(Limits::DEFAULT_SHM_SIZE);
    vec![
        new("proc", "/proc", "nosuid,noexec,nodev"),
        new("tmpfs", "/dev", "nosuid,mode=755,size=65536k"),
        new("devpts", "/dev/pts", &format!("nosuid,noexec,newinstance,ptmxmode=0666,mode=0620{tty_group}")),
        new("tmpfs", "/dev/shm", &format!("nosuid,noexec,nodev,mode=1777,size={shm_size}")),
        new("mqueue", "/dev/mqueue", "nosuid,noexec,nodev"),
        sys,
    ]
}

fn own_mount(mount: &Mount, nodev: bool) -> oci::Mount {
    let nodev = nodev.then_some("rnodev");
    match mount {
        Mount::Bind { source, target, read_only } => oci_mount(
            "bind",
            source,
            target,
            ["rbind"].into_iter().chain(read_only.then_some("rro")).chain(nodev),
        ),
        Mount::Tmpfs { target, options } => {
            let given = options.iter().map(String::as_str);
            oci_mount(
                "tmpfs",
                "tmpfs",
                target,
                ["nosuid", "nodev", "noexec"].into_iter().chain(given).chain(nodev),
            )
        }
    }
}

fn oci_mount<'a>(
    kind: &str,
    source: impl Into<PathBuf>,
    target: impl Into<PathBuf>,
    options: impl IntoIterator<Item = &'a str>,
) -> oci::Mount {
    let mut mount = oci::Mount::default();
    mount
        .set_typ(Some(kind.into()))
        .set_source(Some(source.into()))
        .set_destination(target.into())
        .set_options(Some(options.into_iter().map(String::from).collect()));
    mount
}

/// Leaves only the standard devices usable, each as a mount of its own.
fn forbid_other_devices() -> Result<()> {
    for device in default_devices() {
        let path = device.path();
        rustix::mount::mount_bind(path, path).cannot(format_args!("mount {path:?}"))?;
    }
    ["/dev", "/"].into_iter().try_for_each(|path| restrict(path, MountFlags::NODEV)).cannot("forbid devices")
}

fn hide_kernel_files() -> Result<()> {
    for path in READ_ONLY_PATHS.into_iter().filter(|path| Path::new(path).exists()) {
        rustix::mount::mount_bind_recursive(path, path)
            .and_then(|()| restrict(path, MountFlags::RDONLY))
            .cannot(format_args!("make {path} read-only"))?;
    }
    for path in MASKED_PATHS {
        match std::fs::metadata(path) {
            Ok(found) if found.is_dir() => {
                rustix::mount::mount("tmpfs", path, "tmpfs", MountFlags::RDONLY, None)
            }
            Ok(_) => rustix::mount::mount_bind("/dev/null", path),
            Err(_) => Ok(()),
        }
        .cannot(format_args!("hide {path}"))?;
    }
    Ok(())
}

/// Adds a restriction to a mount, keeping those that it has.
fn restrict(path: &str, restriction: MountFlags) -> rustix::io::Result<()> {
    let kept = StatVfsMountFlags::RDONLY
        | StatVfsMountFlags::NOSUID
        | StatVfsMountFlags::NODEV
        | StatVfsMountFlags::NOEXEC;
    let current = MountFlags::from_bits_truncate((rustix::fs::statvfs(path)?.f_flag & kept).bits() as u32);
    rustix::mount::mount_remount(path, MountFlags::BIND | current | restriction, "")
}
