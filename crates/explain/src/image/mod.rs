//! Which of an image's bytes are live, which are dead, and why.
//!
//! `scan` hashes every file of every layer, `replay` stacks the layers to see what becomes of each
//! file, and `report` adds the fates up.

mod advice;
mod limit;
mod replay;
mod report;
mod scan;
mod worst_paths;

use overply_image::Image;
use overply_tree::TreePath;
use serde::Serialize;

pub use limit::WasteLimit;
pub use report::{ByCause, Finding, LargeFile, LayerReport, Report, Totals, WorstPath};

use crate::Result;

/// Why a file's bytes need not be in the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The name is gone, and a later layer holds the same content under another.
    Moved,
    /// A later layer holds the same content under the same name, with another owner, mode, time or xattr.
    MetadataOnly,
    /// A later layer holds something else under the same name.
    Overwritten,
    Deleted,
    /// Another file with the same content is in the final filesystem.
    Duplicated,
}

impl Cause {
    pub const ALL: [Self; 5] =
        [Self::Moved, Self::MetadataOnly, Self::Overwritten, Self::Deleted, Self::Duplicated];

    pub fn label(self) -> &'static str {
        match self {
            Self::Moved => "moved",
            Self::MetadataOnly => "metadata only",
            Self::Overwritten => "overwritten",
            Self::Deleted => "deleted",
            Self::Duplicated => "duplicated",
        }
    }
}

/// A report, with the fate of every file behind it.
pub struct Analysis {
    pub report: Report,
    pub(crate) files: Vec<StoredFile>,
}

/// One copy of some content in one layer. Hard links add names to it, not copies.
pub(crate) struct StoredFile {
    pub path: TreePath,
    pub layer: u32,
    pub size: u64,
    /// `None` while the bytes are live.
    pub death: Option<Death>,
    hash: [u8; 16],
    attributes: Attributes,
}

#[derive(Clone, Copy)]
pub(crate) struct Death {
    pub cause: Cause,
    /// The layer whose instruction is to blame.
    by: u32,
    /// The file that has the same content.
    twin: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Attributes {
    owner: (u32, u32),
    mode: u32,
    /// A hash of the modification time and the xattrs.
    rest: u32,
}

/// Reads every layer, in parallel, and verifies it. `name` is what the report calls the image.
pub fn analyse(image: &Image, name: &str) -> Result<Analysis> {
    let replayed = replay::replay(scan::scan(image)?);
    let report = report::report(image, name, &replayed);
    Ok(Analysis { report, files: replayed.files })
}
