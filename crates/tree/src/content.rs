//! Where a file's bytes live, and the contract for reading them.

use std::fs::File;
use std::sync::Arc;
use std::{fmt, io};

use crate::TreePath;

/// Names the snapshot that holds some bytes or some directory records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LayerId(pub u64);

impl fmt::Display for LayerId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

/// A position in the file `path` of a snapshot's own directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub layer: LayerId,
    pub path: TreePath,
    pub offset: u64,
}

/// The bytes `start..start + length` of a file are at `location`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    pub start: u64,
    pub length: u64,
    pub location: Location,
}

/// A digest of a host file's inode, size and times. It changes whenever the file does.
pub type Stamp = [u8; 16];

/// The BLAKE3 hash of a file's bytes.
pub type ContentHash = [u8; 32];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    /// One run of bytes.
    Whole(Location),
    /// Sorted runs that do not overlap. What they leave out reads as zeros.
    Extents(Arc<[Extent]>),
    /// A file of a directory outside the store, such as a build context.
    Host { path: TreePath, stamp: Stamp },
}

impl Content {
    /// Zeros at any size, and so also the content of an empty file.
    pub fn zeros() -> Self {
        Self::Extents(Arc::default())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileData {
    pub size: u64,
    pub content: Content,
    /// Known where it came cheaply.
    pub hash: Option<ContentHash>,
}

impl FileData {
    /// Whether the two are known to hold the same bytes without reading them.
    pub fn same_bytes_as(&self, other: &Self) -> bool {
        self.size == other.size
            && (self.size == 0
                || self.content == other.content
                || (self.hash.is_some() && self.hash == other.hash))
    }
}

/// An open file, and the offset in it at which some content starts.
pub type OpenContent = (Arc<File>, u64);

/// Reads the bytes that [`Content`] points to. Errors name the file.
pub trait ContentReader: Sync {
    /// Fills `buffer` from `offset` of `file`. The range lies within the file's size.
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// The content as one run in an open file, where it is one, so that the kernel can copy it.
    fn open_whole(&self, _file: &FileData) -> io::Result<Option<OpenContent>> {
        Ok(None)
    }
}
