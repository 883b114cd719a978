//! Opening paths that must stay beneath a directory.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::{DiskError, OrDiskError};

/// Opens a path that the user or the store chose, following symlinks.
pub fn open_directory(path: &Path) -> Result<OwnedFd, DiskError> {
    rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        .or_cannot("open", path.display())
}

pub fn open_directory_beneath(root: impl AsFd, path: impl rustix::path::Arg + Copy) -> io::Result<OwnedFd> {
    open_beneath(root, path, OFlags::DIRECTORY)
}

/// Does not block, even if the file has become a FIFO.
pub fn open_file_beneath(root: impl AsFd, path: impl rustix::path::Arg + Copy) -> io::Result<File> {
    open_beneath(root, path, OFlags::NONBLOCK | OFlags::NOCTTY).map(File::from)
}

fn open_beneath(root: impl AsFd, path: impl rustix::path::Arg + Copy, flags: OFlags) -> io::Result<OwnedFd> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let open = |flags| rustix::fs::openat2(&root, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve);
    // Reading should not dirty inodes, but only a file's owner may ask for that.
    Ok(match open(flags | OFlags::NOATIME) {
        Err(Errno::PERM) => open(flags),
        result => result,
    }?)
}
