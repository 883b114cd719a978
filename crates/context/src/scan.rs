//! Reading one directory of a context.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use overply_disk::{DiskError, HostEntry, OrDiskError};
use overply_dockerfile::{Ignore, Verdict};
use overply_tree::{Directory, DirectoryLoader, Kind, Node, Placement, TreeError, TreePath, Xattrs};

use crate::hashes::KnownHashes;

pub(crate) struct Scanner {
    pub root: OwnedFd,
    root_path: PathBuf,
    ignore: Ignore,
    left_out: Option<TreePath>,
    pub hashes: KnownHashes,
}

impl Scanner {
    pub fn new(
        root: &Path,
        ignore: Ignore,
        leave_out: Option<&Path>,
        hashes: KnownHashes,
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
        let listed = overply_disk::open_directory_beneath(&self.root, path.as_path())
            .and_then(|directory| Ok((overply_disk::list_directory(directory.as_fd())?, directory)));
        let (names, directory) = match listed {
            Ok(listed) => listed,
            // It was removed after its parent was listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_root() => return Ok(Vec::new()),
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
            match self.read_node(directory.as_fd(), name, &path) {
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
        name: CString,
        path: &TreePath,
    ) -> io::Result<Option<Node>> {
        let Some(host) = HostEntry::read(directory, name)? else { return Ok(None) };
        let stamp = self.hashes.stamp(&host.stat);
        let known = self.hashes.recall(&stamp);
        let xattrs = if known.is_some() { Xattrs::new() } else { host.carried_xattrs(&host.xattr_names()?)? };
        let stamp = if xattrs.is_empty() { stamp } else { self.hashes.passing(stamp) };
        let Some(mut entry) = host.to_entry(xattrs, || Placement::Host { path: path.clone(), stamp })? else {
            return Ok(None);
        };
        (entry.meta.uid, entry.meta.gid) = (0, 0);
        if let Kind::File(file) = &mut entry.kind {
            file.id = known;
        }
        let contents = if entry.is_directory() { self.directory(path.clone()) } else { Directory::default() };
        Ok(Some(Node { name: path.name().into(), entry, contents }))
    }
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
