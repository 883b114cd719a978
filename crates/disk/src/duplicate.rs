//! An exact copy of a directory, whose files share their blocks with the original's where they can.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use overply_tree::MAX_PATH_DEPTH;
use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, SeekFrom, StatxTimestamp, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use crate::{DiskError, HostEntry, OrDiskError, list_directory, open_directory, open_directory_beneath};

/// Copies the directory called `name` from the directory `from` into the directory `to`, where it may exist but
/// must be empty. Whiteouts, sockets, hard links and all attributes carry over. Gives the bytes that could
/// not be shared.
pub fn duplicate_directory(from: &Path, to: &Path, name: &str) -> Result<u64, DiskError> {
    let (source, target) = (open_directory(from)?, open_directory(to)?);
    let copier = Copier { root: target.as_fd(), first_names: Mutex::default(), copied: 0.into() };
    let name = CString::new(name).map_err(io::Error::from).or_cannot("copy", name)?;
    copier.copy(source.as_fd(), target.as_fd(), Path::new(""), name)?;
    Ok(copier.copied.into_inner())
}

struct Copier<'a> {
    root: BorrowedFd<'a>,
    /// For each inode with several names, where its copy is.
    first_names: Mutex<HashMap<u64, PathBuf>>,
    copied: AtomicU64,
}

impl Copier<'_> {
    fn copy(
        &self,
        from: BorrowedFd<'_>,
        to: BorrowedFd<'_>,
        parent: &Path,
        name: CString,
    ) -> Result<(), DiskError> {
        let path = parent.join(OsStr::from_bytes(name.as_bytes()));
        let Some(entry) = HostEntry::read(from, name).or_cannot("read", path.display())? else {
            return Ok(());
        };
        if entry.file_type() == FileType::Directory {
            let open = || {
                if path.components().count() > MAX_PATH_DEPTH {
                    return Err(Errno::NAMETOOLONG.into());
                }
                match rustix::fs::mkdirat(to, &entry.name, Mode::RWXU) {
                    Err(Errno::EXIST) => {}
                    made => made?,
                }
                let from = open_directory_beneath(from, entry.name.as_bytes())?;
                let names = list_directory(from.as_fd())?;
                io::Result::Ok((from, open_directory_beneath(to, entry.name.as_bytes())?, names))
            };
            let (from, to, names) = open().or_cannot("copy", path.display())?;
            names.into_par_iter().try_for_each(|name| self.copy(from.as_fd(), to.as_fd(), &path, name))?;
        } else if entry.stat.stx_nlink > 1 {
            let mut first_names = self.first_names.lock().unwrap_or_else(PoisonError::into_inner);
            match first_names.entry(entry.stat.stx_ino) {
                Entry::Occupied(first) => {
                    let linked =
                        rustix::fs::linkat(self.root, first.get(), to, &entry.name, AtFlags::empty());
                    return linked.or_cannot("link", path.display());
                }
                Entry::Vacant(slot) => drop(slot.insert(path.clone())),
            }
            self.copy_leaf(from, to, &entry).or_cannot("copy", path.display())?;
        } else {
            self.copy_leaf(from, to, &entry).or_cannot("copy", path.display())?;
        }
        copy_metadata(&entry, to).or_cannot("copy", path.display())
    }

    fn copy_leaf(&self, from: BorrowedFd<'_>, to: BorrowedFd<'_>, entry: &HostEntry<'_>) -> io::Result<()> {
        let (name, stat) = (&entry.name, &entry.stat);
        match entry.file_type() {
            FileType::RegularFile => {
                let open = |directory, flags| {
                    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                    rustix::fs::openat(directory, name, flags, Mode::RUSR).map(File::from)
                };
                let target = open(to, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
                if stat.stx_size > 0 {
                    self.copy_bytes(&open(from, OFlags::RDONLY)?, &target, stat.stx_size)?;
                }
                Ok(())
            }
            FileType::Symlink => {
                Ok(rustix::fs::symlinkat(rustix::fs::readlinkat(from, name, Vec::new())?, to, name)?)
            }
            other => {
                let device = rustix::fs::makedev(stat.stx_rdev_major, stat.stx_rdev_minor);
                Ok(rustix::fs::mknodat(to, name, other, Mode::empty(), device)?)
            }
        }
    }

    /// Holes stay holes.
    fn copy_bytes(&self, source: &File, target: &File, size: u64) -> io::Result<()> {
        if rustix::fs::ioctl_ficlone(target, source).is_ok() {
            return Ok(());
        }
        let mut end = 0;
        loop {
            let start = match rustix::fs::seek(source, SeekFrom::Data(end)) {
                Err(Errno::NXIO) => return target.set_len(size),
                found => found?,
            };
            end = rustix::fs::seek(source, SeekFrom::Hole(start))?;
            for file in [source, target] {
                rustix::fs::seek(file, SeekFrom::Start(start))?;
            }
            let count = io::copy(&mut io::Read::take(source, end - start), &mut &*target)?;
            self.copied.fetch_add(count, Ordering::Relaxed);
        }
    }
}

/// Owner first, because a change of owner clears set-id bits and capabilities.
fn copy_metadata(entry: &HostEntry<'_>, to: BorrowedFd<'_>) -> io::Result<()> {
    let (name, stat) = (&entry.name, &entry.stat);
    let (uid, gid) = (Uid::from_raw_unchecked(stat.stx_uid), Gid::from_raw_unchecked(stat.stx_gid));
    rustix::fs::chownat(to, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
    // The host labels new files itself.
    for attribute in entry.xattr_names()?.iter().filter(|attribute| *attribute != b"security.selinux") {
        overply_sys::xattr::set(to, name.as_bytes(), attribute, &entry.xattr(attribute)?)?;
    }
    if entry.file_type() != FileType::Symlink {
        rustix::fs::chmodat(to, name, Mode::from_raw_mode(stat.stx_mode.into()), AtFlags::empty())?;
    }
    let time = |time: StatxTimestamp| Timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_nsec.into() };
    let times = Timestamps { last_access: time(stat.stx_atime), last_modification: time(stat.stx_mtime) };
    Ok(rustix::fs::utimensat(to, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}
