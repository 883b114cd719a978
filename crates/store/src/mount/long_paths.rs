//! Files whose paths are too long for a redirect.
//!
//! Under `metacopy`, `rename` and `link` of a lower file need a redirect to its path, and fail with
//! EXDEV when that is past a global limit, where Docker copies the file and succeeds. A file that
//! is already copied up needs none, so such files are copied up in advance. The differ then finds
//! them unchanged. The price is that the mount shows their hard links apart; the image keeps them.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use overply_disk::OrDiskError;
use overply_tree::{Directory, Kind, Tree, TreePath};
use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::Result;

const DEFAULT_LIMIT: u64 = 256;

pub(super) fn copy_up(tree: &Tree, root: &Path) -> Result<()> {
    let setting = std::fs::read_to_string("/sys/module/overlay/parameters/redirect_max");
    let limit = setting.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(DEFAULT_LIMIT);
    visit(overply_disk::open_directory(root)?.as_fd(), &TreePath::root(), &tree.root().contents, limit)
}

fn visit(root: BorrowedFd<'_>, directory: &TreePath, contents: &Directory, limit: u64) -> Result<()> {
    // A redirect is the path with a leading slash.
    let prefix = directory.as_bytes().len() as u64 + if directory.is_root() { 1 } else { 2 };
    if prefix + contents.totals().longest_path <= limit {
        return Ok(());
    }
    for child in contents.children()?.iter().filter(|child| prefix + child.totals().longest_path > limit) {
        let path = directory.join(&child.name);
        match child.entry.kind {
            Kind::Directory => visit(root, &path, &child.contents, limit)?,
            Kind::File(_) => open_for_writing(root, &path).or_cannot("copy up", &path)?,
            _ => {}
        }
    }
    Ok(())
}

/// A kept layer may have replaced the file since its first mount, even with a device, which we must not open.
fn open_for_writing(root: BorrowedFd<'_>, path: &TreePath) -> rustix::io::Result<()> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let open =
        |flags| rustix::fs::openat2(root, path.as_path(), flags | OFlags::CLOEXEC, Mode::empty(), resolve);
    match open(OFlags::PATH).and_then(rustix::fs::fstat) {
        Ok(found) if FileType::from_raw_mode(found.st_mode).is_file() => open(OFlags::WRONLY).map(drop),
        Ok(_) | Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(()),
        Err(error) => Err(error),
    }
}
