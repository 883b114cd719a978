//! Where a file's bytes lie. That holds only in one store, or for one context, and so never enters a cache key.

use std::sync::Arc;

use crate::TreePath;

/// Names the snapshot that holds some bytes or some directory records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, derive_more::Display)]
#[display("{_0:016x}")]
pub struct LayerId(pub u64);

/// A position in the file `path` of a snapshot's own directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    pub layer: LayerId,
    pub path: TreePath,
    pub offset: u64,
}

/// The bytes `start..start + length` of a file are at `location`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Extent {
    pub start: u64,
    pub length: u64,
    pub location: Location,
}

/// A digest of a host file's inode, size and times. It changes whenever the file does.
pub type Stamp = [u8; 16];

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Placement {
    /// One run of bytes.
    Whole(Location),
    /// Sorted runs that do not overlap. What they leave out reads as zeros.
    Extents(Arc<[Extent]>),
    /// A file of a directory outside the store, such as a build context.
    Host { path: TreePath, stamp: Stamp },
}

impl Placement {
    /// Zeros at any size, and so also the content of an empty file.
    pub fn zeros() -> Self {
        Self::Extents(Arc::default())
    }
}
