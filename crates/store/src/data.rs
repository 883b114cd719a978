//! The filesystem that holds snapshots: the host's, or the pool. It is opened on first use.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use overply_disk::{Flushing, OrDiskError};
use overply_pool::Pool;

use crate::content::OpenLayers;
use crate::layout::{make_directory, remove_directory};
use crate::{Result, SnapshotId, Store, lease, locked};

const WRITE_BEHIND_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filesystem {
    Pool,
    Host {
        /// Why this process wanted a pool for a new store and could not make one, with the fix.
        missing_pool: Option<String>,
    },
}

#[derive(Default)]
pub(crate) struct LazyData(Mutex<Option<Arc<Data>>>);

pub(crate) struct Data {
    pub layers: Arc<OpenLayers>,
    pub filesystem: Filesystem,
    pub pool: Option<overply_pool::Mounted>,
    snapshots: PathBuf,
    /// Open from the start: a failed write is reported only to descriptors that are older than it.
    descriptor: OwnedFd,
}

impl Data {
    pub fn snapshots(&self) -> &Path {
        &self.snapshots
    }

    pub fn directory(&self, id: SnapshotId) -> PathBuf {
        self.snapshots.join(id.to_string())
    }

    pub fn sync(&self) -> Result<()> {
        match &self.pool {
            Some(pool) => Ok(pool.sync()?),
            None => Ok(rustix::fs::syncfs(&self.descriptor).or_cannot("sync", self.snapshots.display())?),
        }
    }

    /// Sends what is being written on to the disk until the result is dropped, so that the disk works
    /// beside the writer and the sync that follows has little left to wait for.
    pub fn write_behind(self: Arc<Self>) -> Flushing {
        // The sync that follows still learns of a failure: the pool keeps it, and the host tells each descriptor.
        overply_disk::keep_flushing(WRITE_BEHIND_DELAY, move || match &self.pool {
            Some(pool) => drop(pool.sync()),
            None => drop(overply_disk::open_directory(&self.snapshots).map(rustix::fs::syncfs)),
        })
    }
}

/// A new snapshot's directory, removed unless it is kept.
pub(crate) struct Draft {
    pub id: SnapshotId,
    pub directory: PathBuf,
    is_kept: bool,
}

impl Draft {
    pub fn existing(id: SnapshotId, directory: PathBuf) -> Self {
        Self { id, directory, is_kept: true }
    }

    /// The snapshot's own files.
    pub fn files(&self) -> PathBuf {
        self.directory.join("fs")
    }

    pub fn keep(&mut self) {
        self.is_kept = true;
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_kept {
            // What is left is swept by the next collection.
            let _ = remove_directory(&self.directory);
        }
    }
}

impl Store {
    /// Decides it, for a store that has no snapshot yet.
    pub fn filesystem(&self) -> Result<Filesystem> {
        Ok(self.data()?.filesystem.clone())
    }

    /// As [`Store::filesystem`], if this process has needed it.
    pub fn filesystem_in_use(&self) -> Option<Filesystem> {
        locked(&self.0.data.0).as_ref().map(|data| data.filesystem.clone())
    }

    pub(crate) fn has_data(&self) -> bool {
        self.0.layout.pool().exists() || self.0.layout.data().join("snapshots").exists()
    }

    pub(crate) fn data(&self) -> Result<Arc<Data>> {
        let mut slot = locked(&self.0.data.0);
        if let Some(data) = &*slot {
            return Ok(data.clone());
        }
        let _deciding = self.lock("data")?;
        let directory = self.0.layout.data();
        let snapshots = directory.join("snapshots");
        let pool = Pool::new(self.0.layout.pool());
        let mut missing_pool = None;
        if !self.has_data() && !self.0.options.without_pool && !overply_pool::has_reflink(&directory) {
            match pool.create() {
                Err(overply_pool::Error::Unavailable(overply_pool::Unavailable::NotRoot)) => {}
                Err(overply_pool::Error::Unavailable(reason)) => {
                    missing_pool = Some(format!("{reason}; {}", reason.hint()))
                }
                result => result?,
            }
        }
        let pool = pool.exists().then(|| pool.mount(&directory)).transpose()?;
        make_directory(&snapshots)?;
        let data = Data {
            layers: Arc::new(OpenLayers::new(snapshots.clone())),
            filesystem: if pool.is_some() { Filesystem::Pool } else { Filesystem::Host { missing_pool } },
            pool,
            descriptor: overply_disk::open_directory(&snapshots)?,
            snapshots,
        };
        Ok(slot.insert(Arc::new(data)).clone())
    }

    pub(crate) fn draft(&self) -> Result<Draft> {
        let id = SnapshotId(lease::fresh_id()?);
        self.0.leases.take(id.0)?;
        let draft = Draft { id, directory: self.data()?.directory(id), is_kept: false };
        make_directory(&draft.files())?;
        Ok(draft)
    }
}
