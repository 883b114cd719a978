//! Everything about a directory tree that an image must preserve, in a form that can be compared.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use crate::digest::sha256;

/// The kernel's limit for both an attribute's value and the list of names.
const XATTR_MAX: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory,
    File { size: u64, sha256: String },
    Symlink { target: PathBuf },
    CharDevice { device: u64 },
    BlockDevice { device: u64 },
    Fifo,
    Socket,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub kind: Kind,
    /// Permission, set-id and sticky bits.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// For every name of an inode but the first in order: that first name.
    pub hard_link_to: Option<PathBuf>,
    /// Without SELinux labels, which belong to the host.
    pub xattrs: BTreeMap<String, Vec<u8>>,
}

/// The nodes below a directory, by relative path. Times and the directory itself are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    pub nodes: BTreeMap<PathBuf, Node>,
}

impl Listing {
    #[track_caller]
    pub fn of(root: &Path) -> Self {
        let mut listing = Self::default();
        listing.add_children(root, Path::new(""), &mut HashMap::new());
        listing
    }

    /// The same without the given relative paths and what lies below them.
    pub fn without(mut self, paths: &[&str]) -> Self {
        self.nodes.retain(|path, _| !paths.iter().any(|skipped| path.starts_with(skipped)));
        self
    }

    #[track_caller]
    pub fn node(&self, path: &str) -> &Node {
        self.nodes
            .get(Path::new(path.trim_start_matches('/')))
            .unwrap_or_else(|| panic!("no {path} in the tree"))
    }

    /// Each path that differs, with both sides; empty when the trees are equal.
    pub fn differences(&self, expected: &Self) -> String {
        let mut report = String::new();
        for path in self.nodes.keys().chain(expected.nodes.keys()).collect::<BTreeSet<_>>() {
            let (found, wanted) = (self.nodes.get(path), expected.nodes.get(path));
            if found != wanted {
                report += &format!("{path:?}\n  found    {}\n  expected {}\n", show(found), show(wanted));
            }
        }
        report
    }

    #[track_caller]
    pub fn assert_same(&self, expected: &Self) {
        assert!(self == expected, "the trees differ:\n{}", self.differences(expected));
    }

    #[track_caller]
    fn add_children(&mut self, root: &Path, dir: &Path, first_names: &mut HashMap<(u64, u64), PathBuf>) {
        let mut names = fs::read_dir(root.join(dir))
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>())
            .unwrap_or_else(|error| panic!("cannot list {}: {error}", root.join(dir).display()));
        names.sort();
        for name in names {
            let path = dir.join(name);
            let (mut node, metadata) = read_node(&root.join(&path))
                .unwrap_or_else(|error| panic!("cannot read {}: {error}", root.join(&path).display()));
            if metadata.is_dir() {
                self.add_children(root, &path, first_names);
            } else if metadata.nlink() > 1 {
                let first = first_names.entry((metadata.dev(), metadata.ino())).or_insert(path.clone());
                node.hard_link_to = (*first != path).then(|| first.clone());
            }
            self.nodes.insert(path, node);
        }
    }
}

fn show(node: Option<&Node>) -> String {
    let Some(Node { kind, mode, uid, gid, hard_link_to, xattrs }) = node else {
        return "nothing".to_owned();
    };
    format!("{mode:04o} {uid}:{gid} {kind:?}, hard link to {hard_link_to:?}, xattrs {xattrs:?}")
}

fn read_node(path: &Path) -> io::Result<(Node, Metadata)> {
    let metadata = fs::symlink_metadata(path)?;
    let kind = match FileType::from_raw_mode(metadata.mode()) {
        FileType::Directory => Kind::Directory,
        FileType::RegularFile => Kind::File { size: metadata.len(), sha256: sha256(File::open(path)?)? },
        FileType::Symlink => Kind::Symlink { target: fs::read_link(path)? },
        FileType::CharacterDevice => Kind::CharDevice { device: metadata.rdev() },
        FileType::BlockDevice => Kind::BlockDevice { device: metadata.rdev() },
        FileType::Fifo => Kind::Fifo,
        FileType::Socket => Kind::Socket,
        FileType::Unknown => return Err(io::Error::other("unknown file type")),
    };
    let (mode, uid, gid) = (metadata.mode() & 0o7777, metadata.uid(), metadata.gid());
    Ok((Node { kind, mode, uid, gid, hard_link_to: None, xattrs: read_xattrs(path)? }, metadata))
}

fn read_xattrs(path: &Path) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let mut names = vec![0; XATTR_MAX];
    let length = match rustix::fs::llistxattr(path, &mut names[..]) {
        Err(rustix::io::Errno::NOTSUP) => 0,
        other => other?,
    };
    let mut xattrs = BTreeMap::new();
    for name in names[..length].split(|&byte| byte == 0) {
        if !name.is_empty() && name != b"security.selinux" {
            let mut value = vec![0; XATTR_MAX];
            let length = rustix::fs::lgetxattr(path, OsStr::from_bytes(name), &mut value[..])?;
            xattrs.insert(String::from_utf8_lossy(name).into_owned(), value[..length].to_vec());
        }
    }
    Ok(xattrs)
}
