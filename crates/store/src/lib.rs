//! Everything that Overply keeps on disk: blobs, snapshots, and the records that refer to them.
//!
//! ```text
//! format                 the version of this layout
//! overply.db             records, what each holds, and the list of snapshots
//! leases                 an empty file, locked byte by byte
//! reserve                space that is given up so that a full disk can be cleared
//! blobs/sha256/HEX       compressed layers, configurations, manifests and lists of changes
//! contexts/              content hashes of build contexts
//! tmp/ID/                one process's unfinished files
//! pool.xfs               the pool, if there is one; mounted on data/
//! data/snapshots/ID/     fs/ holds the files, index the tree
//! ```
//!
//! A *snapshot* is an immutable filesystem, stored as its difference from a parent. A *writable*
//! layer over one is mounted by an *engine*, and sealed into the next snapshot. A *record* is a
//! typed value that holds snapshots and blobs; what no record holds and no process has *leased*
//! is garbage. New objects and records are *published* together, once their data is synced.
//!
//! Mounting needs a private mount namespace, entered before any thread starts.

mod archive;
mod blobs;
mod check;
mod collect;
mod content;
mod data;
mod database;
mod engine;
mod error;
mod images;
mod layers;
mod layout;
mod lease;
mod pack;
mod pieces;
mod publish;
mod record;
mod snapshot;
mod spool;
mod unpack;
mod writable;
mod write;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use crate::archive::Archive;
pub use crate::blobs::BlobWriter;
pub use crate::check::{Findings, Problem};
pub use crate::collect::{Collected, Retention, Usage};
pub use crate::data::Filesystem;
pub use crate::engine::{Durability, Engine, EngineChoice, EngineDecision};
pub use crate::error::{Result, StoreError};
pub use crate::images::{ImageRecord, ListedImage, StoreImage, Tag, tag_key};
pub use crate::layers::{Layer, LayerForm};
pub use crate::layout::{FORMAT_VERSION, remove_directory};
pub use crate::lease::NamedLock;
pub use crate::record::{Held, Record};
pub use crate::snapshot::{Snapshot, SnapshotId};
pub use crate::spool::Spool;
pub use crate::writable::{Mounted, Writable};
pub use crate::write::Written;

#[derive(Clone, Copy, Debug, Default)]
pub struct StoreOptions {
    pub engine: EngineChoice,
    /// Keep a new store's snapshots on the host's filesystem even where that has no reflink.
    pub without_pool: bool,
}

/// An open store. Clones share it, and many processes may use one store at once.
/// Call [`Store::flush`] before exiting, or what was added last may be forgotten.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    options: StoreOptions,
    layout: layout::Layout,
    database: Mutex<database::Database>,
    leases: lease::Leases,
    data: data::LazyData,
    publisher: publish::Publisher,
    engine: Mutex<Option<EngineDecision>>,
    scratch: Mutex<Option<layout::ScratchDirectory>>,
}

impl Store {
    /// Creates the store if `root` is missing or empty. One of a newer format is refused untouched.
    pub fn open(root: &Path, options: StoreOptions) -> Result<Self> {
        let layout = layout::Layout::open(root)?;
        let leases = lease::Leases::open(&layout)?;
        let database = {
            let _opening = leases.lock("database")?;
            database::Database::open(&layout.database())?
        };
        Ok(Self(Arc::new(Shared {
            options,
            layout,
            database: Mutex::new(database),
            leases,
            data: data::LazyData::default(),
            publisher: publish::Publisher::default(),
            engine: Mutex::default(),
            scratch: Mutex::default(),
        })))
    }

    /// Flushes, and removes this process's temporary files. Dropping is not enough for that: the
    /// thread that publishes may still hold the store when the process exits.
    pub fn close(self) -> Result<()> {
        let flushed = self.flush();
        locked(&self.0.scratch).take();
        flushed
    }

    /// Absolute.
    pub fn root(&self) -> &Path {
        self.0.layout.root()
    }

    fn database(&self) -> MutexGuard<'_, database::Database> {
        locked(&self.0.database)
    }
}

/// Nothing here panics while it holds a lock, so poisoning carries no news.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
