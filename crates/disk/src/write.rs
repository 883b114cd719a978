//! Writing a list of changes into a real directory, on all cores.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use overply_tree::{
    Change, ContentId, ContentReader, Device, Entry, Kind, LinkId, Meta, Placement, TreePath,
};
use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use crate::copy::copy_data;
use crate::read::is_acl;
use crate::{DiskError, OrDiskError, copy_content, open_directory_beneath};

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// Give entries their recorded owners. Otherwise they belong to the caller, and lose what would
    /// grant the caller's rights to others: set-id bits, capabilities and devices.
    pub keep_owners: bool,
    /// Hash every file as it is copied. Files from outside the store always are.
    pub hash_all: bool,
    /// Write no data, and have OverlayFS take it from the file at the same path in the layers below.
    pub as_metacopy: bool,
    /// Share the blocks of small files too. That saves disk, but waits for a file that is not on it yet.
    pub share_all: bool,
}

/// Deletions become OverlayFS whiteouts. What is in the way is replaced; directories merge.
/// Gives, for each change, the hash of its file where that is known afterwards.
pub fn write_changes(
    root: BorrowedFd<'_>,
    changes: &[Change],
    reader: &dyn ContentReader,
    options: WriteOptions,
) -> Result<Vec<Option<ContentId>>, DiskError> {
    let mut first_names = HashMap::new();
    for (position, change) in changes.iter().enumerate() {
        if let Some(link) = change.entry().and_then(|entry| entry.link) {
            first_names.entry(link).or_insert(position);
        }
    }
    let hashes = changes.iter().map(|_| OnceLock::new()).collect();
    let caller = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let writer = Writer { changes, reader, options, caller, umask: umask(), first_names, hashes };
    writer.write_contents(root, 0, changes.len())?;
    writer.write_links(root)?;
    Ok(writer.hashes.into_iter().map(OnceLock::into_inner).collect())
}

struct Writer<'a> {
    changes: &'a [Change],
    reader: &'a dyn ContentReader,
    options: WriteOptions,
    caller: (u32, u32),
    umask: u32,
    /// For each group of hard links, the position of the name that gets the data.
    first_names: HashMap<LinkId, usize>,
    hashes: Vec<OnceLock<ContentId>>,
}

impl Writer<'_> {
    /// Writes `changes[start..end]`, which is everything beneath `directory`.
    fn write_contents(&self, directory: BorrowedFd<'_>, start: usize, end: usize) -> Result<(), DiskError> {
        let mut children = Vec::new();
        let mut position = start;
        while position < end {
            let change = &self.changes[position];
            let mut next = position + 1;
            if change.entry().is_some_and(Entry::is_directory) {
                next +=
                    self.changes[next..end].partition_point(|other| other.path().starts_with(change.path()));
            }
            children.push((position, next));
            position = next;
        }
        children.into_par_iter().try_for_each(|(position, end)| self.write_one(directory, position, end))
    }

    fn write_one(&self, parent: BorrowedFd<'_>, position: usize, end: usize) -> Result<(), DiskError> {
        let change = &self.changes[position];
        let (path, name) = (change.path(), change.path().name());
        let Some(entry) = change.entry() else {
            let whiteout = || rustix::fs::mknodat(parent, name, FileType::CharacterDevice, Mode::empty(), 0);
            return replacing(parent, name, whiteout).or_cannot("mark the deletion of", path);
        };
        if self.first_name(entry).is_some_and(|first| first != position) {
            return Ok(());
        }
        match &entry.kind {
            Kind::CharDevice(Device { major: 0, minor: 0 }) => {
                return Err(DiskError::WhiteoutDevice(path.clone()));
            }
            Kind::Directory => {
                let directory = make_directory(parent, name).or_cannot("create", path)?;
                self.write_contents(directory.as_fd(), position + 1, end)?;
                self.set_meta(parent, name, entry, None)
            }
            _ => self.write_leaf(parent, name, entry, position),
        }
        .or_cannot("write", path)
    }

    fn write_leaf(
        &self,
        parent: BorrowedFd<'_>,
        name: &[u8],
        entry: &Entry,
        position: usize,
    ) -> io::Result<()> {
        let node = |file_type, device: Device| {
            let number = rustix::fs::makedev(device.major, device.minor);
            replacing(parent, name, || rustix::fs::mknodat(parent, name, file_type, Mode::empty(), number))
        };
        let created = match &entry.kind {
            Kind::File(data) => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mode = Mode::from_raw_mode(entry.meta.mode & 0o777);
                let file =
                    File::from(replacing(parent, name, || rustix::fs::openat(parent, name, flags, mode))?);
                if self.options.as_metacopy {
                    file.set_len(data.size)?;
                    rustix::fs::fsetxattr(&file, "trusted.overlay.metacopy", b"", XattrFlags::empty())?;
                    return self.set_meta(parent, name, entry, Some(&file));
                }
                if self.options.share_all && data.size > 0 {
                    copy_data(self.reader, data, &file, 0)?;
                    return self.set_meta(parent, name, entry, Some(&file));
                }
                let is_outside = matches!(data.placement, Placement::Host { .. });
                let must_hash = is_outside || (self.options.hash_all && data.id.is_none());
                if let Some(hash) = copy_content(self.reader, data, &file, 0, must_hash)? {
                    self.hashes[position].get_or_init(|| hash);
                }
                return self.set_meta(parent, name, entry, Some(&file));
            }
            Kind::Symlink(target) => {
                replacing(parent, name, || rustix::fs::symlinkat(&**target, parent, name))
            }
            Kind::Fifo => node(FileType::Fifo, Device { major: 0, minor: 0 }),
            Kind::CharDevice(device) if self.options.keep_owners => node(FileType::CharacterDevice, *device),
            Kind::BlockDevice(device) if self.options.keep_owners => node(FileType::BlockDevice, *device),
            _ => return Ok(()),
        };
        match created {
            // A user namespace may not make devices. The tree still has them, and so does the image.
            Err(error) if is_device(entry) && error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            result => result.and_then(|()| self.set_meta(parent, name, entry, None)),
        }
    }

    /// Owner first, because a change of owner clears set-id bits and capabilities.
    fn set_meta(
        &self,
        parent: BorrowedFd<'_>,
        name: &[u8],
        entry: &Entry,
        file: Option<&File>,
    ) -> io::Result<()> {
        let (meta, keep_owners) = (&entry.meta, self.options.keep_owners);
        if keep_owners && (meta.uid, meta.gid) != self.caller {
            let (uid, gid) = (Uid::from_raw_unchecked(meta.uid), Gid::from_raw_unchecked(meta.gid));
            match rustix::fs::chownat(parent, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW) {
                // An id that this user namespace does not map.
                Err(Errno::INVAL) => {}
                result => result?,
            }
        }
        for (attribute, value) in
            meta.xattrs.iter().filter(|(name, _)| keep_owners || name.starts_with(b"user."))
        {
            match overply_sys::xattr::set(parent, name, attribute, value) {
                // The kernel allows user attributes on files and directories alone.
                Err(Errno::OPNOTSUPP | Errno::PERM) if attribute.starts_with(b"user.") => {}
                // Not every filesystem or kind of file takes an ACL, and a user namespace may not map its ids.
                Err(Errno::OPNOTSUPP | Errno::ACCESS | Errno::INVAL) if is_acl(attribute) => {}
                result => result?,
            }
        }
        let mode = if keep_owners { meta.mode } else { meta.mode & !0o6000 };
        match (file, &entry.kind) {
            (Some(file), _) => {
                // Setting an ACL sets the mode too.
                if mode & (0o7000 | self.umask) != 0 || !meta.xattrs.is_empty() {
                    rustix::fs::fchmod(file, Mode::from_raw_mode(mode))?;
                }
                return Ok(rustix::fs::futimens(file, &times(meta))?);
            }
            (None, Kind::Symlink(_)) => {}
            (None, _) => rustix::fs::chmodat(parent, name, Mode::from_raw_mode(mode), AtFlags::empty())?,
        }
        Ok(rustix::fs::utimensat(parent, name, &times(meta), AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn first_name(&self, entry: &Entry) -> Option<usize> {
        entry.link.filter(|_| !is_device(entry)).and_then(|link| self.first_names.get(&link).copied())
    }

    /// Runs once all data is written, because a link and its target may be in any two directories.
    fn write_links(&self, root: BorrowedFd<'_>) -> Result<(), DiskError> {
        for (position, change) in self.changes.iter().enumerate() {
            let first = change.entry().and_then(|entry| self.first_name(entry));
            let Some(first) = first.filter(|&first| first != position) else { continue };
            link(root, self.changes[first].path(), change.path()).or_cannot("link", change.path())?;
            if let Some(hash) = self.hashes[first].get() {
                self.hashes[position].get_or_init(|| *hash);
            }
        }
        Ok(())
    }
}

/// Leaves the directory's time as it was.
fn link(root: BorrowedFd<'_>, target: &TreePath, path: &TreePath) -> io::Result<()> {
    let open_parent =
        |path: &TreePath| open_directory_beneath(root, path.parent().unwrap_or_default().as_path());
    let (from, parent) = (open_parent(target)?, open_parent(path)?);
    let before = rustix::fs::fstat(&parent)?;
    let link = || rustix::fs::linkat(&from, target.name(), &parent, path.name(), AtFlags::empty());
    replacing(parent.as_fd(), path.name(), link)?;
    let time = Timespec { tv_sec: before.st_mtime as _, tv_nsec: before.st_mtime_nsec as _ };
    Ok(rustix::fs::futimens(&parent, &Timestamps { last_access: time, last_modification: time })?)
}

fn make_directory(parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<impl AsFd> {
    let create = || rustix::fs::mkdirat(parent, name, Mode::RWXU);
    match create() {
        Err(Errno::EXIST) if open_directory_beneath(parent, name).is_ok() => {}
        Err(Errno::EXIST) => replacing(parent, name, create)?,
        result => result?,
    }
    open_directory_beneath(parent, name)
}

/// Calls `create`, and once more after removing whatever already has the name.
fn replacing<T>(
    parent: BorrowedFd<'_>,
    name: &[u8],
    create: impl Fn() -> rustix::io::Result<T>,
) -> io::Result<T> {
    match create() {
        Err(Errno::EXIST) => {}
        result => return Ok(result?),
    }
    match rustix::fs::unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => {
            let parent = format!("/proc/self/fd/{}", parent.as_raw_fd());
            std::fs::remove_dir_all(Path::new(&parent).join(std::ffi::OsStr::from_bytes(name)))?;
        }
        result => result?,
    }
    Ok(create()?)
}

fn is_device(entry: &Entry) -> bool {
    matches!(entry.kind, Kind::CharDevice(_) | Kind::BlockDevice(_))
}

fn times(meta: &Meta) -> Timestamps {
    let time = Timespec { tv_sec: meta.mtime.seconds, tv_nsec: meta.mtime.nanos.into() };
    Timestamps { last_access: time, last_modification: time }
}

/// Read from `/proc`, because the system call can only read it by changing it. If unknown, all bits.
fn umask() -> u32 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    let digits = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    digits.and_then(|digits| u32::from_str_radix(digits.trim(), 8).ok()).unwrap_or(0o777)
}
