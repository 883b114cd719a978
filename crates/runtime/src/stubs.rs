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

/// The link that Docker gives a container, and where it leads. Like a mount point, it lasts only for the run.
pub const MTAB: (&str, &str) = ("/etc/mtab", "/proc/mounts");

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
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Directory,
    File,
    Mtab,
}

impl Stubs {
    /// Creates the system directories and the targets of `mounts`, which have passed `settle_mounts`.
    pub(crate) fn create(&mut self, root: &Root, mounts: &[Mount], with_mtab: bool) -> Result<()> {
        let system = SYSTEM_DIRECTORIES.iter().map(|path| (Path::new(path), Kind::Directory));
        let own = mounts.iter().map(|mount| match mount {
            Mount::Bind { source, target, .. } if !source.is_dir() => (&**target, Kind::File),
            _ => (mount.target(), Kind::Directory),
        });
        let is_missing = |path| matches!(root.at(path, OFlags::PATH | OFlags::NOFOLLOW), Err(Errno::NOENT));
        let mtab = Path::new(MTAB.0);
        let mtab = (with_mtab && is_missing(mtab)).then(|| root.resolve(mtab).ok()).flatten();
        let mut covered: Vec<&Path> = Vec::new();
        for (target, kind) in system.chain(own).chain(mtab.as_deref().map(|path| (path, Kind::Mtab))) {
            if !covered.iter().any(|earlier| target.starts_with(earlier)) {
                self.create_path(root, target, kind)
                    .cannot(format_args!("create the mount point {target:?}"))?;
                covered.push(target);
            }
        }
        Ok(())
    }

    fn create_path(&mut self, root: &Root, target: &Path, kind: Kind) -> rustix::io::Result<()> {
        let mut path = PathBuf::from("/");
        for name in target.iter().skip(1) {
            let parent = root.at(&path, OFlags::RDONLY | OFlags::DIRECTORY)?;
            path.push(name);
            let kind = if path == target { kind } else { Kind::Directory };
            match rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(found) => match (FileType::from_raw_mode(found.st_mode).is_dir(), kind == Kind::Directory)
                {
                    (true, false) => return Err(Errno::ISDIR),
                    (false, true) => return Err(Errno::NOTDIR),
                    _ => {}
                },
                Err(Errno::NOENT) => {
                    keeping_times(&parent, || create(&parent, name, kind))?;
                    self.0.push(Stub { parent, name: name.to_owned(), kind });
                }
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }

    /// Removes those that are as they were made.
    pub(crate) fn remove(self) -> Result<()> {
        for Stub { parent, name, kind } in self.0.into_iter().rev() {
            let removed = rustix::fs::statat(&parent, &name, AtFlags::SYMLINK_NOFOLLOW).and_then(|found| {
                let is_mtab = || {
                    rustix::fs::readlinkat(&parent, &name, [])
                        .is_ok_and(|to| to.as_bytes() == MTAB.1.as_bytes())
                };
                let flags = match kind {
                    Kind::Directory => AtFlags::REMOVEDIR,
                    Kind::File if found.st_size == 0 => AtFlags::empty(),
                    Kind::Mtab if is_mtab() => AtFlags::empty(),
                    _ => return Ok(()),
                };
                keeping_times(&parent, || rustix::fs::unlinkat(&parent, &name, flags))
            });
            if !matches!(removed, Err(Errno::NOENT | Errno::NOTEMPTY | Errno::NOTDIR | Errno::ISDIR)) {
                removed.cannot(format_args!("remove the mount point {name:?}"))?;
            }
        }
        Ok(())
    }
}

fn create(parent: &OwnedFd, name: &OsStr, kind: Kind) -> rustix::io::Result<()> {
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    match kind {
        Kind::Directory => rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(0o755)),
        Kind::File => rustix::fs::openat(parent, name, flags, Mode::from_raw_mode(0o644)).map(drop),
        Kind::Mtab => rustix::fs::symlinkat(MTAB.1, parent, name),
    }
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
