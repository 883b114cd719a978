//! The filesystem that holds snapshots: the host's, or the pool.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use overply_disk::{Flushing, OrDiskError};
use overply_pool::{Pool, Unavailable, Watch};

use crate::content::OpenLayers;
use crate::layout::{Layout, TemporaryDirectory, make_directory};
use crate::{Result, SnapshotId};

const WRITE_BEHIND_DELAY: Duration = Duration::from_millis(100);
/// Without this, the limit that the pool got on a full disk would hold until the next command.
const FOLLOW_SPACE_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filesystem {
    Pool,
    Host {
        /// Why this process wanted a pool for a new store and could not make one, with the fix.
        missing_pool: Option<String>,
    },
}

/// Opened once in a process.
pub(crate) struct DataFilesystem {
    pub kind: Filesystem,
    pub pool: Option<Arc<overply_pool::Mounted>>,
    _following_space: Option<Flushing>,
    snapshots: PathBuf,
}

impl DataFilesystem {
    /// Decides whether there is a pool, if the store has no snapshot yet.
    pub fn open(layout: &Layout, without_pool: bool) -> Result<Self> {
        let (pool, mut missing_pool) = (Pool::new(layout.pool()), None);
        if !layout.has_data() && !without_pool && !overply_pool::has_reflink(&layout.data()) {
            match pool.create() {
                Err(overply_pool::Error::Unavailable(Unavailable::NotRoot)) => {}
                Err(overply_pool::Error::Unavailable(reason)) => {
                    missing_pool = Some(format!("{reason}; {}", reason.hint()))
                }
                result => result?,
            }
        }
        let pool = pool.exists().then(|| pool.mount(&layout.data())).transpose()?.map(Arc::new);
        let following = pool
            .clone()
            .map(|pool| overply_disk::keep_flushing(FOLLOW_SPACE_DELAY, move || pool.follow_host_space()));
        make_directory(&layout.snapshots())?;
        let kind = if pool.is_some() { Filesystem::Pool } else { Filesystem::Host { missing_pool } };
        Ok(Self { kind, pool, _following_space: following, snapshots: layout.snapshots() })
    }
}

/// One piece of work's use of that filesystem.
pub(crate) struct Data {
    pub filesystem: Arc<DataFilesystem>,
    pub layers: Arc<OpenLayers>,
    losses: Losses,
}

/// What tells this piece of work, and no later one, of a failed write.
enum Losses {
    Pool(Watch),
    /// Open from the start: a failed write is reported only to descriptors that are older than it.
    Host(OwnedFd),
}

impl Data {
    pub fn open(filesystem: Arc<DataFilesystem>) -> Result<Self> {
        let losses = match &filesystem.pool {
            Some(pool) => Losses::Pool(pool.watch()?),
            None => Losses::Host(overply_disk::open_directory(&filesystem.snapshots)?),
        };
        Ok(Self { layers: Arc::new(OpenLayers::new(filesystem.snapshots.clone())), filesystem, losses })
    }

    pub fn directory(&self, id: SnapshotId) -> PathBuf {
        self.filesystem.snapshots.join(id.to_string())
    }

    /// Comes before the first write that has to last. It may wait for what others have written to the pool.
    pub fn begin_writing(&self) {
        if let Losses::Pool(watch) = &self.losses {
            watch.begin();
        }
    }

    pub fn sync(&self) -> Result<()> {
        match &self.losses {
            Losses::Pool(watch) => Ok(watch.sync()?),
            Losses::Host(open) => {
                Ok(rustix::fs::syncfs(open).or_cannot("sync", self.filesystem.snapshots.display())?)
            }
        }
    }

    /// Sends what is being written on to the disk until the result is dropped, so that the disk works
    /// beside the writer and the sync that follows has little left to wait for.
    pub fn write_behind(self: Arc<Self>) -> Flushing {
        // The sync that follows still learns of a failure: the watch keeps it, and the host tells each descriptor.
        overply_disk::keep_flushing(WRITE_BEHIND_DELAY, move || match &self.losses {
            Losses::Pool(watch) => drop(watch.sync()),
            Losses::Host(_) => {
                drop(overply_disk::open_directory(&self.filesystem.snapshots).map(rustix::fs::syncfs))
            }
        })
    }
}

/// A new snapshot's directory, removed unless it is kept.
pub(crate) struct PendingSnapshot {
    pub id: SnapshotId,
    directory: TemporaryDirectory,
}

impl PendingSnapshot {
    pub fn create(id: SnapshotId, directory: PathBuf) -> Result<Self> {
        let pending = Self { id, directory: TemporaryDirectory::create(directory)? };
        make_directory(&pending.files())?;
        Ok(pending)
    }

    pub fn kept(id: SnapshotId, directory: PathBuf) -> Self {
        Self { id, directory: TemporaryDirectory::kept(directory) }
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The snapshot's own files.
    pub fn files(&self) -> PathBuf {
        self.directory().join("fs")
    }

    pub fn keep(&mut self) {
        self.directory.keep();
    }
}
