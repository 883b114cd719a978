//! A file in a layer, and its fate.

use overply_tree::TreePath;
use serde::Serialize;
use strum_macros::{Display, VariantArray};

/// Why a file's bytes need not be in the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Cause {
    /// The name is gone, and a later layer holds the same content under another.
    Moved,
    /// A later layer holds the same content under the same name, with another owner, mode, time or xattr.
    #[strum(to_string = "metadata only")]
    MetadataOnly,
    /// A later layer holds something else under the same name.
    Overwritten,
    Deleted,
    /// Another file with the same content is in the final filesystem.
    Duplicated,
    /// It is in the final filesystem, in a package manager's cache and nowhere else.
    Cache,
}

/// One copy of some content in one layer. Hard links add names to it, not copies.
pub(crate) struct StoredFile {
    pub path: TreePath,
    pub layer: u32,
    pub size: u64,
    /// `None` while the bytes are live.
    pub death: Option<Death>,
    pub hash: [u8; 16],
    pub attributes: Attributes,
}

#[derive(Clone, Copy)]
pub(crate) struct Death {
    pub cause: Cause,
    /// The layer whose instruction is to blame.
    pub by: u32,
    /// The file that has the same content.
    pub copy: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Attributes {
    pub owner: (u32, u32),
    pub mode: u32,
    /// A hash of the modification time and the xattrs.
    pub rest: u32,
}
