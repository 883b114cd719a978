//! Reading one directory of a context.

use std::ffi::CString;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use overply_disk::{DiskError, HostEntry, OrDiskError};
use overply_dockerfile::{Ignore, Verdict};
use overply_tree::{ContentId, Directory, DirectoryLoader, Kind, Node, Placement, TreeError, TreePath};
use rustix::io::Errno;

use crate::hashes::KnownHashes;
use crate::stamp::{TICK, Times, changed_since, passing, stamp};

/// A file that has changed since the build started is hashed as it is listed, up to this size. It may then
/// go on growing, as a log does: the hash tells that from a rewrite.
const MAX_LIVE_BYTES: u64 = 64 << 20;

/// All but a file's capabilities stay out of a build. Browsers, curl and sync clients note addresses and
/// tokens in `user.*`, and an ACL names the host's users.
pub fn is_private_xattr(name: &[u8]) -> bool {
    name != b"security.capability"
}

/// It has the kind that NFS gives for the same cause.
pub(crate) fn changed(path: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::StaleNetworkFileHandle,
        format!("{path} changed while the build was reading it"),
    )
}

/// Whether opening a path that was listed failed because something else is there now, or nothing.
pub(crate) fn is_gone(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::STALE))
}

pub(crate) struct Scanner {
    pub root: OwnedFd,
    root_path: PathBuf,
    ignore: Ignore,
    left_out: Option<TreePath>,
    pub hashes: KnownHashes,
    pub started: SystemTime,
}

impl Scanner {
    pub fn new(
        root: &Path,
        ignore: Ignore,
        leave_out: Option<&Path>,
        hashes: KnownHashes,
        started: SystemTime,
    ) -> Result<Self, DiskError> {
        let left_out = leave_out.and_then(|path| {
            let (root, path) = (root.canonicalize().ok()?, path.canonicalize().ok()?);
            Some(TreePath::new(path.strip_prefix(root).ok()?.as_os_str().as_bytes()))
        });
        Ok(Self {
            root: overply_disk::open_directory(root)?,
            root_path: root.to_owned(),
            ignore,
            left_out,
            hashes,
            started,
        })
    }

    pub fn root_directory(self: &Arc<Self>) -> Directory {
        self.directory(TreePath::root())
    }

    /// The path as the user would write it.
    pub fn describe(&self, path: &TreePath) -> String {
        format!("{}{path}", self.root_path.display().to_string().trim_end_matches('/'))
    }

    fn directory(self: &Arc<Self>, path: TreePath) -> Directory {
        Directory::lazy(Arc::new(Unread { scanner: self.clone(), path }))
    }

    fn list(self: &Arc<Self>, path: &TreePath) -> Result<Vec<Arc<Node>>, DiskError> {
        let listed = overply_disk::open_directory_beneath(&self.root, path.as_path()).and_then(|directory| {
            Ok((overply_disk::list_directory(directory.as_fd())?, Times::of(directory.as_fd())?, directory))
        });
        let (names, times, directory) = match listed {
            Ok(listed) => listed,
            Err(error) if is_gone(&error) => {
                return Err(TreeError::Unreadable(changed(&self.describe(path)).into()).into());
            }
            Err(error) => return Err(error).or_cannot("read", self.describe(path)),
        };
        let mut children = Vec::with_capacity(names.len());
        for name in names {
            let path = path.join(name.as_bytes());
            let verdict = self.ignore.verdict(path.as_bytes());
            if verdict == Verdict::Excluded || self.left_out.as_ref() == Some(&path) {
                continue;
            }
            path.check_limits()?;
            match self.read_node(directory.as_fd(), times, name, &path) {
                Ok(Some(node)) if verdict == Verdict::Included || holds_something(&node)? => {
                    children.push(Arc::new(node));
                }
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error).or_cannot("read", self.describe(&path)),
            }
        }
        Ok(children)
    }

    fn read_node(
        self: &Arc<Self>,
        directory: BorrowedFd<'_>,
        times: Times,
        name: CString,
        path: &TreePath,
    ) -> io::Result<Option<Node>> {
        let Some(host) = HostEntry::read(directory, name)? else { return Ok(None) };
        let (stamp, is_lasting) = (stamp(&host.stat), times.show_edits(&host.stat, self.started));
        let known = is_lasting.then(|| self.hashes.recall(&stamp)).flatten();
        // A file with attributes gets a passing stamp, so one whose hash is known has none.
        let mut names = if known.is_some() { Vec::new() } else { host.xattr_names()? };
        names.retain(|name| !is_private_xattr(name));
        let xattrs = host.carried_xattrs(&names)?;
        let stamp = if is_lasting && xattrs.is_empty() { stamp } else { passing(stamp) };
        let Some(mut entry) = host.to_entry(xattrs, || Placement::Host { path: path.clone(), stamp })? else {
            return Ok(None);
        };
        (entry.meta.uid, entry.meta.gid) = (0, 0);
        if let Kind::File(file) = &mut entry.kind {
            let is_live = changed_since(&host.stat, self.started - TICK) && file.size <= MAX_LIVE_BYTES;
            let hash = if is_live { hash_now(directory, &host)? } else { None };
            file.id = hash.map(|hash| self.hashes.learn(&stamp, hash)).or(known);
        }
        let contents = if entry.is_directory() { self.directory(path.clone()) } else { Directory::default() };
        Ok(Some(Node { name: path.name().into(), entry, contents }))
    }
}

/// `None` if the file cannot be read as it was listed, which a step that needs it will find out too.
fn hash_now(directory: BorrowedFd<'_>, host: &HostEntry<'_>) -> io::Result<Option<ContentId>> {
    let Ok(file) = overply_disk::open_file_beneath(directory, host.name.as_c_str()) else { return Ok(None) };
    let (mut hasher, size) = (blake3::Hasher::new(), host.stat.stx_size);
    let is_whole =
        file.metadata()?.ino() == host.stat.stx_ino && hasher.update_reader(file.take(size))?.count() == size;
    Ok(is_whole.then(|| hasher.finalize().into()))
}

/// An excluded directory that cannot be read hides nothing that an exception could rescue.
fn holds_something(node: &Node) -> Result<bool, TreeError> {
    match node.contents.children() {
        Err(TreeError::Unreadable(_)) => Ok(false),
        result => Ok(!result?.is_empty()),
    }
}

struct Unread {
    scanner: Arc<Scanner>,
    path: TreePath,
}

impl DirectoryLoader for Unread {
    fn load(&self) -> Result<Vec<Arc<Node>>, TreeError> {
        self.scanner.list(&self.path).map_err(|error| match error {
            DiskError::Tree(error) => error,
            other => TreeError::Unreadable(other.into()),
        })
    }
}
