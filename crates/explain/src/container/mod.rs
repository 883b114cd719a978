//! What a Docker or Podman container has copied out of its image, read from its OverlayFS directories.

mod compare;
mod locate;
mod lower;
mod upper;
mod volumes;

use std::cmp::Reverse;
use std::path::PathBuf;

use serde::Serialize;

pub use locate::{Engine, locate};

use crate::Result;

/// Where a container's files are.
#[derive(Clone, Debug)]
pub struct Container {
    pub name: String,
    pub engine: Engine,
    pub upper: PathBuf,
    /// Topmost first.
    pub lowers: Vec<PathBuf>,
}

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
    /// Unknown for a renamed file.
    pub changed_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// The content is the image's: the file got another owner, mode or time, or was only opened for writing.
    MetadataOnly,
    Appended,
    Modified,
    /// Copied up under a name that the image does not have.
    Renamed,
}

impl Change {
    pub fn label(self) -> &'static str {
        match self {
            Self::MetadataOnly => "metadata only",
            Self::Appended => "appended",
            Self::Modified => "modified",
            Self::Renamed => "renamed",
        }
    }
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

/// Compares each file of the container's own layer with the image's. The container may be running.
pub fn analyse(container: &Container) -> Result<Report> {
    let upper::Survey { mut copied, new_files, new_disk_bytes } = upper::survey(container)?;
    copied.sort_by(|a, b| (Reverse(a.disk_bytes), &a.path).cmp(&(Reverse(b.disk_bytes), &b.path)));
    Ok(Report {
        container: container.name.clone(),
        engine: container.engine,
        copied_disk_bytes: copied.iter().map(|file| file.disk_bytes).sum(),
        changed_bytes: copied.iter().filter_map(|file| file.changed_bytes).sum(),
        new_files,
        new_disk_bytes,
        volumes: volumes::suggest(&container.name, &copied),
        copied,
    })
}
