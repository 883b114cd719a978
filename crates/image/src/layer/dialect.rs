//! The names and xattrs that have a meaning of their own in a layer.

pub(super) const WHITEOUT_PREFIX: &[u8] = b".wh.";

/// Where AUFS kept the data of hard links. Its files serve as their targets, and then go.
pub const AUFS_LINKS: &str = ".wh..wh.plnk";

/// What names that start with `.wh.` mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// They delete from the layers below.
    #[default]
    Layer,
    /// Nothing special: an archive for ADD, or a whole filesystem.
    Archive,
}

/// Whether an xattr could steer a union filesystem. Like containerd, this covers all of `trusted.`.
pub(super) fn is_privileged_xattr(name: &[u8]) -> bool {
    name.starts_with(b"trusted.") || name.starts_with(b"user.overlay.")
}
