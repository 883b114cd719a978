//! What can go wrong in a store.

use std::io;
use std::path::PathBuf;

use overply_disk::DiskError;
use overply_image::Digest;
use overply_image::limits::HOLE_BYTES;
use overply_tree::{TreeError, TreePath};

use crate::{Engine, SnapshotId};

/// Of the store as this version writes it.
pub const FORMAT_VERSION: u32 = 2;

const GB: u64 = 1_000_000_000;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error(transparent)]
    Image(#[from] overply_image::Error),
    #[error(transparent)]
    Pool(#[from] overply_pool::Error),
    #[error(transparent)]
    Union(#[from] overply_unionfs::UnionError),
    #[error("the store's database failed: {0}")]
    Database(rusqlite::Error),
    #[error("cannot write the store's database: no space left on its disk")]
    DatabaseFull,
    #[error("the store {} has format {found:?}, and this version of Overply reads up to {FORMAT_VERSION}", root.display())]
    NewerFormat { root: PathBuf, found: String },
    #[error("{} is neither empty nor a store", .0.display())]
    NotAStore(PathBuf),
    #[error("the store {} is on {filesystem}, where its database and locks are not safe", root.display())]
    OnNetwork { root: PathBuf, filesystem: &'static str },
    #[error("the store's {kind} record {key:?} is damaged: {source}")]
    DamagedRecord { kind: &'static str, key: String, source: serde_json::Error },
    #[error("snapshot {0} is not in the store")]
    MissingSnapshot(SnapshotId),
    #[error("the store could not save its work: {0}")]
    NotPublished(String),
    #[error("the {engine} engine does not work here: {reason}")]
    EngineUnavailable { engine: Engine, reason: String },
    #[error("{0} has its data in a lower layer that does not hold it")]
    DanglingMetacopy(TreePath),
    #[error("cannot unpack layer {}: {source}", digest.short())]
    Unpack { digest: Digest, source: io::Error },
    #[error("{path} is a hard link to {target}, which is not a file that comes before it")]
    BadHardLink { path: TreePath, target: TreePath },
    #[error("{path} has {} GB of holes, which a layer would hold as zeros; the limit is {} GB", bytes / GB, HOLE_BYTES / GB)]
    HugeHoles { path: TreePath, bytes: u64 },
    #[error("{0} has its bytes in another layer, which does not hold them")]
    MissingLender(TreePath),
    #[error("cannot write a layer: {0}")]
    WriteLayer(io::Error),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_SHMSIZE};
        match error.sqlite_error().map(|error| error.extended_code) {
            Some(SQLITE_FULL | SQLITE_IOERR_SHMSIZE) => Self::DatabaseFull,
            _ => Self::Database(error),
        }
    }
}

impl StoreError {
    /// What the user can do about it.
    pub fn hint(&self) -> Option<&'static str> {
        let is_full = |error: &io::Error| error.kind() == io::ErrorKind::StorageFull;
        let make_room = "free some disk space, for example with `overply prune`, and try again";
        match self {
            Self::Disk(DiskError::Io { source, .. })
            | Self::Unpack { source, .. }
            | Self::Union(overply_unionfs::UnionError::Io { source, .. })
            | Self::WriteLayer(source) => is_full(source).then_some(make_room),
            Self::DatabaseFull => Some(make_room),
            Self::HugeHoles { .. } => Some(
                "delete the file in the step that makes it; for lastlog and faillog, use `useradd --no-log-init`",
            ),
            Self::NewerFormat { .. } => Some("upgrade Overply, or choose another store with --store"),
            Self::NotAStore(_) => Some("give --store a new or empty directory"),
            Self::OnNetwork { .. } => Some("give --store or OVERPLY_STORE a directory on a local disk"),
            Self::EngineUnavailable { .. } => Some(
                "`overply doctor` says what this host offers; in a throwaway container, build with --engine in-place",
            ),
            _ => None,
        }
    }
}
