//! Everything that Overply keeps on disk: blobs, snapshots, and the records that refer to them.
//!
//! ```text
//! format               the version of this layout
//! overply.db           records, what each holds, and the list of snapshots
//! leases               an empty file, locked byte by byte
//! reserve*             space and inodes that are given up so that a full disk can be cleared
//! blobs/sha256/HEX     compressed layers, configurations, manifests and lists of changes
//! contexts/            content hashes of build contexts
//! tmp/ID/              unfinished files
//! pool.xfs             the pool, if there is one; mounted on data/
//! data/snapshots/ID/   fs/ holds the files, index the tree
//! ```
//!
//! A *snapshot* is an immutable filesystem, stored as its difference from a parent. A *writable layer*
//! over one is mounted by an *engine*, and sealed into the next snapshot. A *record* is a typed value
//! that holds snapshots and blobs; what no record holds and no *lease* protects is garbage. New objects
//! and records are *published* together, once their data is synced.

mod archive;
mod blobs;
mod borrow;
mod check;
mod collect;
mod content;
mod data;
mod database;
mod engine;
mod engines;
mod error;
mod exported;
mod flatten;
mod format;
mod handle;
mod id;
mod images;
mod layers;
mod layout;
mod lease;
mod mount;
mod outline;
mod pieces;
mod publish;
mod recent;
mod recode;
mod records;
mod reserve;
mod row;
mod snapshot;
mod snapshots;
mod staged;
mod staging;
mod store;
mod unpack;
mod writable;

pub use crate::archive::Archive;
pub use crate::blobs::{BlobWriter, Blobs};
pub use crate::borrow::{Shipped, StepLayer};
pub use crate::check::{Checker, Findings, Problem};
pub use crate::collect::{Collected, Collector, Retention, Usage, disk_usage};
pub use crate::data::Filesystem;
pub use crate::engine::{Engine, EngineChoice, EngineDecision};
pub use crate::engines::Engines;
pub use crate::error::{FORMAT_VERSION, Result, StoreError};
pub use crate::handle::StoreOptions;
pub use crate::id::{Held, SnapshotId};
pub use crate::images::{ImageRecord, StoreImage, StoredImages};
pub use crate::layers::{Layer, LayerForm, Layers, slow_holes};
pub use crate::layout::remove_directory;
pub use crate::lease::NamedLock;
pub use crate::mount::Durability;
pub use crate::outline::{ACCOUNT_FILES, TreeLayer, is_hollow};
pub use crate::recode::Recoding;
pub use crate::records::{Edits, Record, Records};
pub use crate::reserve::draw_on_reserve;
pub use crate::row::Format;
pub use crate::snapshot::Snapshot;
pub use crate::snapshots::{Purpose, Snapshots, Written};
pub use crate::staging::StagingFile;
pub use crate::store::Store;
pub use crate::unpack::{Restorer, Unpacker};
pub use crate::writable::{Mounted, Writable, Writables};
