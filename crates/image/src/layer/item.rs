//! What a tar header means, made safe to apply.

use overply_tree::{Device, Entry, Kind, MAX_PATH_BYTES, Meta, Timestamp, TreePath};

use super::dialect::{AUFS_LINKS, Dialect, WHITEOUT_PREFIX, is_privileged_xattr};
use crate::tar::{Header, Type};
use crate::{Error, Result};

/// One entry of a tar. Paths are clean and within limits, but may lead through symlinks, repeat,
/// or lack their parents. Only a directory or an opaque marker can have the root as its path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    File {
        path: TreePath,
        meta: Meta,
        size: u64,
    },
    /// A directory, a symlink, a device or a FIFO.
    Other {
        path: TreePath,
        entry: Entry,
    },
    /// A further name for `target`.
    HardLink {
        path: TreePath,
        target: TreePath,
        meta: Meta,
    },
    /// Deletes `path` from the layers below.
    Whiteout {
        path: TreePath,
    },
    /// Hides what the layers below have in the directory `path`, wherever it stands in the stream.
    Opaque {
        path: TreePath,
    },
}

impl Item {
    pub fn path(&self) -> &TreePath {
        match self {
            Self::File { path, .. }
            | Self::Other { path, .. }
            | Self::HardLink { path, .. }
            | Self::Whiteout { path }
            | Self::Opaque { path } => path,
        }
    }

    /// `None` for what Docker passes over: a root that is no directory, and AUFS's bookkeeping in old images.
    pub(super) fn classify(header: Header, dialect: Dialect) -> Result<Option<Self>> {
        let path = TreePath::new(&header.path);
        path.check_limits()?;
        let refuse = |reason: &str| Err(Error::Entry { path: path.clone(), reason: reason.into() });
        if path.is_root() && header.kind != Type::Directory {
            return Ok(None);
        }
        if path.as_bytes().contains(&0) || header.link.contains(&0) {
            return refuse("a name holds a NUL byte");
        }
        if header.link.len() > MAX_PATH_BYTES {
            return refuse("the link's target is too long");
        }
        let is_aufs_link =
            path.components().next() == Some(AUFS_LINKS.as_bytes()) && header.kind != Type::Directory;
        if dialect == Dialect::Layer
            && !is_aufs_link
            && path.components().any(|name| name.starts_with(WHITEOUT_PREFIX))
        {
            return Self::classify_marker(&path);
        }
        // `chown` takes -1 to mean no change, which leaves a new file to root.
        let [uid, gid] = [header.uid, header.gid].map(|id| if id == u32::MAX { 0 } else { id });
        let meta = Meta {
            // Linux ignores a symlink's mode, and reports this one.
            mode: if header.kind == Type::Symlink { 0o777 } else { header.mode },
            uid,
            gid,
            mtime: Timestamp { seconds: header.mtime, nanos: header.mtime_nanos },
            xattrs: header.xattrs.into_iter().filter(|(name, _)| !is_privileged_xattr(name)).collect(),
        };
        let device = Device { major: header.device.0, minor: header.device.1 };
        let kind = match header.kind {
            Type::File => {
                return Ok(Some(Self::File { path, meta, size: header.size }));
            }
            Type::HardLink | Type::Symlink if header.link.is_empty() => {
                return refuse("the link has no target");
            }
            Type::HardLink => {
                return Ok(Some(Self::HardLink { path, target: TreePath::new(header.link), meta }));
            }
            // OverlayFS reads this device as a whiteout, so under Docker it acts as one.
            Type::CharDevice if header.device == (0, 0) => match dialect {
                Dialect::Layer => return Ok(Some(Self::Whiteout { path })),
                Dialect::Archive => return refuse("an image cannot hold the character device 0/0"),
            },
            Type::CharDevice | Type::BlockDevice if device.major >= 1 << 12 || device.minor >= 1 << 20 => {
                return refuse("the device number is out of range");
            }
            Type::CharDevice => Kind::CharDevice(device),
            Type::BlockDevice => Kind::BlockDevice(device),
            Type::Symlink => Kind::Symlink(header.link.into()),
            Type::Directory => Kind::Directory,
            Type::Fifo => Kind::Fifo,
            Type::Global => return Ok(None),
        };
        Ok(Some(Self::Other { path, entry: Entry::new(meta, kind) }))
    }

    fn classify_marker(path: &TreePath) -> Result<Option<Self>> {
        let parent = path.parent().unwrap_or_default();
        let above = parent.components().find_map(|name| name.strip_prefix(WHITEOUT_PREFIX));
        match (above, path.name().strip_prefix(WHITEOUT_PREFIX).unwrap_or_default()) {
            (None, b".wh..opq") => Ok(Some(Self::Opaque { path: parent.clone() })),
            (Some(name), _) | (None, name) if name.starts_with(WHITEOUT_PREFIX) => Ok(None),
            (Some(_), _) | (None, b"" | b"." | b"..") => {
                Err(Error::Entry { path: path.clone(), reason: "not a valid whiteout".into() })
            }
            (None, name) => Ok(Some(Self::Whiteout { path: parent.join(name) })),
        }
    }
}
