//! What is found in a container.

use serde::Serialize;

use super::locate::Engine;

/// Field names are those of the JSON output.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub container: String,
    pub engine: Engine,
    /// The disk that the copies take.
    pub copied_disk_bytes: u64,
    /// How much of the copies differs from the image.
    pub changed_bytes: u64,
    /// Files that the image does not have.
    pub new_files: u64,
    pub new_disk_bytes: u64,
    /// Most disk first.
    pub copied: Vec<CopiedFile>,
    /// Most disk first.
    pub volumes: Vec<Volume>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CopiedFile {
    pub path: String,
    pub change: Change,
    pub bytes: u64,
    pub disk_bytes: u64,
    /// Unknown for a renamed file, and for one that changed while it was read.
    pub changed_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum_macros::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    /// The content is the image's: the file got another owner, mode or time, or was only opened for writing.
    #[strum(to_string = "metadata only")]
    MetadataOnly,
    Appended,
    Modified,
    /// Copied up under a name that the image does not have.
    Renamed,
}

/// What a look at a writable layer finds.
#[derive(Default)]
pub(super) struct Survey {
    pub copied: Vec<CopiedFile>,
    pub new_files: u64,
    pub new_disk_bytes: u64,
}

/// A volume that would have spared some copies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Volume {
    pub path: String,
    /// The value for `-v`.
    pub option: String,
    pub files: u64,
    pub disk_bytes: u64,
}
