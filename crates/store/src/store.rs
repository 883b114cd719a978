//! An open store, and the way to each of its parts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use overply_sys::isolation::Isolation;

use crate::handle::Handle;
use crate::{
    Blobs, Checker, Collector, Engines, Held, Layers, NamedLock, Purpose, Records, Result, Snapshots,
    StoreOptions, StoredImages, Unpacker, Writables,
};

/// One piece of work on a store, such as a command or a build. Many may go on at once, in any process.
///
/// It has one lease, which protects whatever it reads or makes, and one queue of things to publish.
/// Clones and parts share both, and the lease ends when the last of them is dropped. Call
/// [`Store::flush`] before that, or what was added last may be forgotten.
#[derive(Clone)]
pub struct Store(Arc<Handle>);

impl Store {
    /// Creates the store if `root` is missing or empty. One of an older format is upgraded, and one of a newer
    /// format is refused untouched.
    pub fn open(root: &Path, options: StoreOptions, isolation: Isolation) -> Result<Self> {
        Handle::open(root, options, isolation).map(Self)
    }

    /// The same store for another piece of work, with a lease and a queue of its own. Neither sees what
    /// the other has not published, and a failure to publish ends only the one that meets it.
    pub fn fork(&self) -> Result<Self> {
        self.0.fork().map(Self)
    }

    pub fn blobs(&self) -> Blobs {
        Blobs(self.0.clone())
    }

    pub fn records(&self) -> Records {
        Records(self.0.clone())
    }

    pub fn engines(&self) -> Engines {
        Engines(self.0.clone())
    }

    pub fn snapshots(&self) -> Snapshots {
        Snapshots(self.0.clone(), Purpose::Mounting)
    }

    pub fn collector(&self) -> Collector {
        Collector(self.0.clone())
    }

    pub fn writables(&self) -> Writables {
        Writables { snapshots: self.snapshots() }
    }

    pub fn layers(&self) -> Layers {
        Layers { blobs: self.blobs(), records: self.records(), snapshots: self.snapshots() }
    }

    pub fn unpacker(&self) -> Unpacker {
        Unpacker { layers: self.layers() }
    }

    pub fn images(&self) -> StoredImages {
        StoredImages {
            blobs: self.blobs(),
            records: self.records(),
            layers: self.layers(),
            unpacker: self.unpacker(),
            collector: self.collector(),
        }
    }

    pub fn checker(&self) -> Checker {
        Checker(self.0.clone())
    }

    /// Absolute.
    pub fn root(&self) -> &Path {
        self.0.layout().root()
    }

    /// The root of the pool, if the store has one. It is mounted for this process alone.
    pub fn pool_directory(&self) -> Result<Option<PathBuf>> {
        Ok(self.0.data()?.filesystem.pool.as_ref().map(|_| self.0.layout().data()))
    }

    pub fn isolation(&self) -> &Isolation {
        self.0.isolation()
    }

    /// A directory for temporary files. It goes with the lease or, after a crash, in the next collection.
    pub fn scratch(&self) -> Result<PathBuf> {
        self.0.scratch()
    }

    /// The file that keeps the content hashes of the context at `directory`.
    pub fn context_hash_file(&self, directory: &Path) -> PathBuf {
        self.0.layout().context_hash_file(directory)
    }

    /// Sets space aside for [`crate::draw_on_reserve`], as far as the filesystem can.
    pub fn fill_reserve(&self) {
        crate::reserve::fill(self.root());
    }

    /// Waits until nobody else, in any process, holds the lock called `name`.
    pub fn lock(&self, name: &str) -> Result<NamedLock> {
        self.0.lease.lock(name)
    }

    pub fn try_lock(&self, name: &str) -> Result<Option<NamedLock>> {
        self.0.lease.try_lock(name)
    }

    /// Takes `objects` out of the lease before it ends.
    pub fn release(&self, objects: &[Held]) -> Result<()> {
        self.0.lease.release(objects)
    }

    /// Publishes everything that has been added so far.
    pub fn flush(&self) -> Result<()> {
        self.0.flush()
    }

    /// Flushes, and removes the temporary files. Dropping is not enough for that: the thread that
    /// publishes may still hold a clone when the process exits.
    pub fn close(self) -> Result<()> {
        let flushed = self.flush();
        self.0.remove_scratch();
        flushed
    }
}
