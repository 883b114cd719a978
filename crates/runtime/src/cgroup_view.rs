//! The container's `/sys/fs/cgroup`. The JVM, Node and Go size themselves by the limits in it.
//!
//! It is shown the cgroups that hold its limits, read-only: its own, or else Overply's.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, mount, mount_bind, mount_remount};

pub(crate) const ROOT: &str = "/sys/fs/cgroup";
const READ_ONLY: MountFlags = MountFlags::RDONLY.union(INERT);
const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

pub(crate) enum CgroupView {
    /// Version 2: our cgroup's directory.
    Unified(PathBuf),
    /// Version 1: the name of each hierarchy, and our cgroup's directory in it.
    Split(Vec<(String, PathBuf)>),
}

impl CgroupView {
    pub(crate) fn of_this_process() -> Self {
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let own = |hierarchy: PathBuf, controller: &str| {
            let path = memberships.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
                controllers
                    .split(',')
                    .any(|name| name.trim_start_matches("name=") == controller)
                    .then_some(path)
            })?;
            // An outer container may be shown only its own part of the hierarchy.
            let directory = hierarchy.join(path);
            Some(if directory.is_dir() && !path.starts_with("..") { directory } else { hierarchy })
        };
        if Path::new(ROOT).join("cgroup.controllers").exists() {
            return Self::Unified(own(ROOT.into(), "").unwrap_or(ROOT.into()));
        }
        let hierarchies = fs::read_dir(ROOT).into_iter().flatten().flatten().filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let directory = own(entry.path(), name.split(',').next()?)?;
            Some((name, directory))
        });
        Self::Split(hierarchies.collect())
    }

    /// `limited` is the container's own cgroup, which was made in `parent`.
    pub(crate) fn show_instead(&mut self, parent: &Path, limited: PathBuf) {
        match self {
            Self::Unified(directory) => *directory = limited,
            Self::Split(hierarchies) => {
                // A hierarchy with several controllers has several names.
                let parent = parent.canonicalize().ok();
                for (_, directory) in hierarchies {
                    if directory.canonicalize().ok() == parent {
                        directory.clone_from(&limited);
                    }
                }
            }
        }
    }

    /// Call it in the container's cgroup namespace, once its `/sys` is mounted.
    pub(crate) fn mount(&self, rootfs: &Path) -> std::io::Result<()> {
        let target = rootfs.join(ROOT.trim_start_matches('/'));
        let show = |directory: &Path, target: &Path| {
            mount_bind(directory, target)
                .and_then(|()| mount_remount(target, MountFlags::BIND | READ_ONLY, ""))
        };
        match self {
            Self::Unified(directory) => {
                // The container may be in a child of our cgroup that has no limit files. Programs find their cgroup
                // through the first mount in /proc/self/mountinfo, and then read the one on top of it.
                mount("cgroup", &target, "cgroup2", READ_ONLY, None)?;
                show(directory, &target)?;
            }
            Self::Split(hierarchies) if hierarchies.is_empty() => {}
            Self::Split(hierarchies) => {
                mount("tmpfs", &target, "tmpfs", INERT, c"mode=755")?;
                for (name, directory) in hierarchies {
                    fs::create_dir(target.join(name))?;
                    show(directory, &target.join(name))?;
                }
                mount_remount(&target, MountFlags::BIND | READ_ONLY, "")?;
            }
        }
        Ok(())
    }
}
