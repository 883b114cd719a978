//! Moving, removing and writing the files of real directories.

use std::ffi::CString;
use std::fs::{self, File, FileTimes};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use overply_disk::{HostEntry, OrDiskError, WriteOptions};
use overply_tree::{Change, ContentReader, Meta, Placement};
use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, Timespec, Timestamps, XattrFlags};
use rustix::thread::CapabilitySet;

use super::guard::held_capabilities;
use super::mount_table::refuse_mounts_in;
use crate::Result;

pub(super) const CAPABILITY: &[u8] = b"security.capability";
const SHORT_PATH_BYTES: usize = 256;

/// A hold on an object that follows it when it is renamed.
pub(super) struct Handle(pub File);

impl Handle {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into()))
    }

    /// A link to it, wherever it is.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

pub(super) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub(super) fn is_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

pub(super) fn ctime(path: &Path) -> Option<(i64, i64)> {
    path.symlink_metadata().ok().map(|found| (found.ctime(), found.ctime_nsec()))
}

pub(super) fn list(directory: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name())).collect()
}

/// It may be gone already.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match if is_directory(path) { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// As [`remove`], on several threads, because each deletion may wait for the disk. No command may be running.
pub(super) fn remove_tree(path: &Path) -> io::Result<()> {
    // Deeper down, a whole path could be too long for a system call.
    if path.as_os_str().len() < SHORT_PATH_BYTES && is_directory(path) {
        list(path)?.par_iter().try_for_each(|name| remove_tree(&path.join(name)))?;
    }
    remove(path)
}

pub(super) fn make_empty(directory: &Path) -> Result<()> {
    refuse_mounts_in(directory)?;
    Ok(remove_tree(directory)
        .and_then(|()| fs::create_dir(directory))
        .or_cannot("empty", directory.display())?)
}

/// Renames, and so can lose nothing. OverlayFS does not rename a directory of the container's image, so that
/// one is made anew around its contents.
pub(super) fn move_entry(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error)
            if matches!(error.kind(), ErrorKind::CrossesDevices | ErrorKind::DirectoryNotEmpty)
                && is_directory(from) => {}
        result => return result,
    }
    let meta = read_meta(from)?;
    fs::create_dir_all(to)?;
    list(from)?.iter().try_for_each(|name| move_entry(&from.join(name), &to.join(name)))?;
    set_meta(to, &meta)?;
    fs::remove_dir(from)
}

pub(super) fn exchange(left: &Path, right: &Path) -> io::Result<()> {
    Ok(rustix::fs::renameat_with(CWD, left, CWD, right, RenameFlags::EXCHANGE)?)
}

pub(super) fn read_meta(path: &Path) -> io::Result<Meta> {
    let (parent, name) = (File::open(path)?, CString::from(c"."));
    let host = HostEntry::read(parent.as_fd(), name)?.ok_or(ErrorKind::NotFound)?;
    let entry = host.to_entry(host.carried_xattrs(&host.xattr_names()?)?, Placement::zeros)?;
    Ok(entry.ok_or(ErrorKind::NotADirectory)?.meta)
}

/// Gives a directory exactly this metadata.
pub(super) fn set_meta(path: &Path, meta: &Meta) -> io::Result<()> {
    let old = read_meta(path)?;
    std::os::unix::fs::lchown(path, Some(meta.uid), Some(meta.gid))?;
    if old.xattrs != meta.xattrs {
        old.xattrs.keys().try_for_each(|name| rustix::fs::lremovexattr(path, &name[..]))?;
        let set = |(name, value): (&Vec<u8>, &Vec<u8>)| {
            rustix::fs::lsetxattr(path, &name[..], value, XattrFlags::empty())
        };
        meta.xattrs.iter().try_for_each(set)?;
    }
    fs::set_permissions(path, fs::Permissions::from_mode(meta.mode))?;
    let time = Timespec { tv_sec: meta.mtime.seconds, tv_nsec: meta.mtime.nanos.into() };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::empty())?)
}

/// Does `change` to a directory's entries, and leaves its time as it was.
pub(super) fn keeping_time<T>(directory: &Path, change: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let directory = File::open(directory)?;
    let modified = directory.metadata()?.modified()?;
    let value = change()?;
    directory.set_times(FileTimes::new().set_modified(modified))?;
    Ok(value)
}

pub(super) fn may_set_capabilities() -> bool {
    held_capabilities().contains(CapabilitySet::SETFCAP)
}

/// Writes `puts`. What this container may not create stays off the disk, and in the tree.
pub(super) fn write(directory: &Path, puts: &mut [Change], reader: &dyn ContentReader) -> Result<()> {
    if !may_set_capabilities() {
        for change in puts.iter_mut() {
            if let Change::Put { entry, .. } = change {
                entry.meta.xattrs.remove(CAPABILITY);
            }
        }
    }
    let options = WriteOptions { keep_owners: true, ..WriteOptions::default() };
    overply_disk::write_changes(overply_disk::open_directory(directory)?.as_fd(), puts, reader, options)?;
    Ok(())
}
