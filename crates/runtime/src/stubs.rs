//! Mount points that the image lacks. They exist only while the container runs, and leave no trace.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use crate::error::{Context, Result};
use crate::filesystem::SYSTEM_DIRECTORIES;
use crate::in_root::Root;
use crate::spec::Mount;

/// Where a container may have mounts that its `Spec` does not list.
pub fn own_mount_points<'a>() -> impl Iterator<Item = &'a str> {
    SYSTEM_DIRECTORIES.into_iter().chain(["/etc/hosts", "/etc/resolv.conf", "/etc/hostname"])
}

#[derive(Default)]
pub(crate) struct Stubs(Vec<Stub>);

struct Stub {
    /// Held open, so that the stub is found even if the command renames a directory above it.
    parent: OwnedFd,
    name: OsString,
    is_directory: bool,
}

impl Stubs {
    /// Creates the system directories and the targets of `mounts`, which have passed `settle_mounts`.
    pub(crate) fn create(&mut self, root: &Root, mounts: &[Mount]) -> Result<()> {
        let system = SYSTEM_DIRECTORIES.iter().map(|path| (Path::new(path), true));
        let own = mounts.iter().map(|mount| match mount {
            Mount::Bind { source, target, .. } => (&**target, source.is_dir()),
            Mount::Tmpfs { target, .. } => (&**target, true),
        });
        let mut covered: Vec<&Path> = Vec::new();
        for (target, is_directory) in system.chain(own) {
            if !covered.iter().any(|earlier| target.starts_with(earlier)) {
                self.create_path(root, target, is_directory)
                    .cannot(format_args!("create the mount point {target:?}"))?;
                covered.push(target);
            }
        }
        Ok(())
    }

    fn create_path(&mut self, root: &Root, target: &Path, is_directory: bool) -> rustix::io::Result<()> {
        let mut path = PathBuf::from("/");
        for name in target.iter().skip(1) {
            let parent = root.at(&path, OFlags::RDONLY | OFlags::DIRECTORY)?;
            path.push(name);
            let is_directory = is_directory || path != target;
            match rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(found) => match (FileType::from_raw_mode(found.st_mode).is_dir(), is_directory) {
                    (true, false) => return Err(Errno::ISDIR),
                    (false, true) => return Err(Errno::NOTDIR),
                    _ => {}
                },
                Err(Errno::NOENT) => {
                    keeping_times(&parent, || create(&parent, name, is_directory))?;
                    self.0.push(Stub { parent, name: name.to_owned(), is_directory });
                }
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }

    /// Removes those that are still empty.
    pub(crate) fn remove(self) -> Result<()> {
        for Stub { parent, name, is_directory } in self.0.into_iter().rev() {
            let removed = rustix::fs::statat(&parent, &name, AtFlags::SYMLINK_NOFOLLOW).and_then(|found| {
                if !is_directory && found.st_size > 0 {
                    return Ok(());
                }
                let flags = if is_directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
                keeping_times(&parent, || rustix::fs::unlinkat(&parent, &name, flags))
            });
            if !matches!(removed, Err(Errno::NOENT | Errno::NOTEMPTY | Errno::NOTDIR | Errno::ISDIR)) {
                removed.cannot(format_args!("remove the mount point {name:?}"))?;
            }
        }
        Ok(())
    }
}

fn create(parent: &OwnedFd, name: &OsStr, is_directory: bool) -> rustix::io::Result<()> {
    if is_directory {
        return rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(0o755));
    }
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, Mode::from_raw_mode(0o644)).map(drop)
}

fn keeping_times(
    directory: &OwnedFd,
    change: impl FnOnce() -> rustix::io::Result<()>,
) -> rustix::io::Result<()> {
    let before = rustix::fs::fstat(directory)?;
    change()?;
    let times = Timestamps {
        last_access: Timespec { tv_sec: before.st_atime, tv_nsec: before.st_atime_nsec as _ },
        last_modification: Timespec { tv_sec: before.st_mtime, tv_nsec: before.st_mtime_nsec as _ },
    };
    rustix::fs::futimens(directory, &times)
}
