//! What the parts of one [`crate::Store`] share, and what its forks share in turn.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use overply_sys::isolation::Isolation;
use parking_lot::{Mutex, MutexGuard};

use crate::data::{Data, DataFilesystem, PendingSnapshot};
use crate::database::{Database, NewRecord};
use crate::id::fresh_id;
use crate::layout::{Layout, TemporaryDirectory};
use crate::lease::Lease;
use crate::publish::Queue;
use crate::recent::Recent;
use crate::{EngineChoice, EngineDecision, Held, Result, SnapshotId};

/// Lets quick steps share one sync.
const BATCH_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default)]
pub struct StoreOptions {
    pub engine: EngineChoice,
    /// Keep a new store's snapshots on the host's filesystem even where that has no reflink.
    pub without_pool: bool,
    /// Nobody opens the store again, so its snapshots need not reach the disk.
    pub is_disposable: bool,
}

/// Lives as long as the process uses the store, so nothing here may grow with the work done.
pub(crate) struct Shared {
    pub options: StoreOptions,
    pub engine: Mutex<Option<EngineDecision>>,
    isolation: Isolation,
    layout: Layout,
    database: Mutex<Database>,
    filesystem: Mutex<Option<Arc<DataFilesystem>>>,
}

pub(crate) struct Handle {
    pub shared: Arc<Shared>,
    pub queue: Queue,
    pub recent: Recent,
    data: Mutex<Option<Arc<Data>>>,
    scratch: Mutex<Option<TemporaryDirectory>>,
    /// Last, so that it outlives the scratch directory that it protects.
    pub lease: Lease,
}

impl Handle {
    pub fn open(root: &Path, options: StoreOptions, isolation: Isolation) -> Result<Arc<Self>> {
        let layout = Layout::open(root)?;
        layout.upgrade()?;
        let lease = Lease::new(layout.leases())?;
        let database = {
            let _opening = lease.lock("database")?;
            Mutex::new(Database::open(&layout.database())?)
        };
        let (engine, filesystem) = Default::default();
        Ok(Self::new(Arc::new(Shared { options, engine, isolation, layout, database, filesystem }), lease))
    }

    pub fn fork(&self) -> Result<Arc<Self>> {
        Ok(Self::new(self.shared.clone(), Lease::new(self.layout().leases())?))
    }

    fn new(shared: Arc<Shared>, lease: Lease) -> Arc<Self> {
        let (queue, recent, data, scratch) = Default::default();
        Arc::new(Self { shared, queue, recent, data, scratch, lease })
    }

    pub fn layout(&self) -> &Layout {
        &self.shared.layout
    }

    pub fn isolation(&self) -> &Isolation {
        &self.shared.isolation
    }

    pub fn database(&self) -> MutexGuard<'_, Database> {
        self.shared.database.lock()
    }

    /// The first call in a process may create and mount the pool.
    pub fn data(&self) -> Result<Arc<Data>> {
        let mut data = self.data.lock();
        if let Some(data) = &*data {
            return Ok(data.clone());
        }
        let mut slot = self.shared.filesystem.lock();
        slot.take_if(|filesystem| filesystem.pool.as_ref().is_some_and(|pool| pool.has_shut_down()));
        let filesystem = match &*slot {
            Some(filesystem) => filesystem,
            None => {
                let _deciding = self.lease.lock("data")?;
                slot.insert(DataFilesystem::open(self.layout(), self.shared.options.without_pool)?.into())
            }
        };
        Ok(data.insert(Data::open(filesystem.clone())?.into()).clone())
    }

    pub fn filesystem_in_use(&self) -> Option<Arc<DataFilesystem>> {
        self.shared.filesystem.lock().clone()
    }

    pub fn pending_snapshot(&self) -> Result<PendingSnapshot> {
        self.data()?.begin_writing();
        self.disposable_snapshot()
    }

    /// One that is never synced.
    pub fn disposable_snapshot(&self) -> Result<PendingSnapshot> {
        let id = SnapshotId(fresh_id()?);
        self.lease.add(Held::Snapshot(id))?;
        PendingSnapshot::create(id, self.data()?.directory(id))
    }

    pub fn scratch(&self) -> Result<PathBuf> {
        let mut scratch = self.scratch.lock();
        if let Some(directory) = &*scratch {
            return Ok(directory.path().to_owned());
        }
        // It is named and leased like a snapshot, so that one sweep finds the strays of both.
        let id = SnapshotId(fresh_id()?);
        self.lease.add(Held::Snapshot(id))?;
        let directory = TemporaryDirectory::create(self.layout().tmp().join(id.to_string()))?;
        Ok(scratch.insert(directory).path().to_owned())
    }

    pub fn remove_scratch(&self) {
        self.scratch.lock().take();
    }

    /// Queues the edits, and sees to it that they are published soon.
    pub fn enqueue(self: &Arc<Self>, records: Vec<NewRecord>, removed: Vec<(&'static str, String)>) {
        if !self.queue.add_edits(records, removed) {
            return;
        }
        let handle = Arc::downgrade(self);
        let publish = move || {
            std::thread::sleep(BATCH_DELAY);
            // The queue keeps a failure for the next explicit flush.
            handle.upgrade().map(|handle| handle.flush())
        };
        if let Err(error) = std::thread::Builder::new().name("publish".into()).spawn(publish) {
            tracing::debug!(%error, "publishing waits for the next flush");
        }
    }

    pub fn flush(&self) -> Result<()> {
        let sync = || if self.shared.options.is_disposable { Ok(()) } else { self.data()?.sync() };
        self.queue.flush(self.layout(), &self.shared.database, sync)
    }
}
