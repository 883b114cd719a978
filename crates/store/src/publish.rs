//! Making new objects and records durable and visible, in batches, while the build goes on.
//!
//! The order of a batch is: sync the snapshots' filesystem; sync and rename the blobs; commit to
//! the database. A crash at any point leaves only files that nothing refers to.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use overply_disk::OrDiskError;
use overply_image::Digest;

use crate::database::NewRecord;
use crate::snapshot::SnapshotRow;
use crate::{Result, SnapshotId, Store, StoreError, locked};

/// Lets quick steps share one sync.
const BATCH_DELAY: Duration = Duration::from_millis(100);
/// Syncs that wait at the same time share a flush of the disk.
const PARALLEL_SYNCS: usize = 32;

#[derive(Default)]
pub(crate) struct Publisher {
    pending: Mutex<Pending>,
    /// Held during a batch. A failed sync is reported only once, so its error is kept for good.
    failure: Mutex<Option<String>>,
}

/// Entries stay here until they are committed, so that this process sees them throughout.
#[derive(Clone, Default)]
struct Pending {
    snapshots: Vec<SnapshotRow>,
    /// Those of the snapshots whose files a crash may lose.
    volatile: Vec<SnapshotId>,
    blobs: Vec<(Digest, PathBuf)>,
    records: Vec<NewRecord>,
    used: Vec<(&'static str, String)>,
    is_scheduled: bool,
}

impl Publisher {
    pub fn pending_record(&self, kind: &str, key: &str) -> Option<String> {
        let pending = locked(&self.pending);
        let newest = pending.records.iter().rev().find(|record| record.kind == kind && record.key == key);
        newest.map(|record| record.value.clone())
    }

    pub fn pending_snapshot(&self, id: SnapshotId) -> Option<SnapshotRow> {
        locked(&self.pending).snapshots.iter().find(|row| row.id == id).copied()
    }

    pub fn pending_blob(&self, digest: Digest) -> Option<PathBuf> {
        locked(&self.pending).blobs.iter().find(|(other, _)| *other == digest).map(|(_, path)| path.clone())
    }

    pub fn add_snapshot(&self, row: SnapshotRow) {
        locked(&self.pending).snapshots.push(row);
    }

    pub fn add_volatile_snapshot(&self, row: SnapshotRow) {
        let mut pending = locked(&self.pending);
        pending.volatile.push(row.id);
        pending.snapshots.push(row);
    }

    pub fn add_blob(&self, digest: Digest, file: PathBuf) {
        locked(&self.pending).blobs.push((digest, file));
    }

    pub fn note_use(&self, kind: &'static str, key: &str) {
        locked(&self.pending).used.push((kind, key.to_owned()));
    }
}

impl Store {
    pub(crate) fn enqueue_record(&self, record: NewRecord) {
        let mut pending = locked(&self.0.publisher.pending);
        pending.records.push(record);
        if std::mem::replace(&mut pending.is_scheduled, true) {
            return;
        }
        let store = Arc::downgrade(&self.0);
        // Whatever fails here, the next explicit flush reports it or does the work.
        let _ = std::thread::Builder::new().name("publish".into()).spawn(move || {
            std::thread::sleep(BATCH_DELAY);
            store.upgrade().map(|shared| Store(shared).flush())
        });
    }

    /// Publishes everything that this process has added so far.
    pub fn flush(&self) -> Result<()> {
        let publisher = &self.0.publisher;
        let mut failure = locked(&publisher.failure);
        if let Some(cause) = &*failure {
            return Err(StoreError::NotPublished(cause.clone()));
        }
        let batch = {
            let mut pending = locked(&publisher.pending);
            pending.is_scheduled = false;
            pending.clone()
        };
        self.publish(&batch).inspect_err(|error| *failure = Some(error.to_string()))?;
        let mut pending = locked(&publisher.pending);
        pending.snapshots.drain(..batch.snapshots.len());
        pending.volatile.drain(..batch.volatile.len());
        pending.blobs.drain(..batch.blobs.len());
        pending.records.drain(..batch.records.len());
        pending.used.drain(..batch.used.len());
        Ok(())
    }

    fn publish(&self, batch: &Pending) -> Result<()> {
        if batch.snapshots.iter().any(|row| !batch.volatile.contains(&row.id)) {
            self.data()?.sync()?;
        }
        let sync = |path: &std::path::Path| File::open(path)?.sync_all();
        let place = |(digest, file): &(Digest, PathBuf)| {
            sync(file)
                .and_then(|()| std::fs::rename(file, self.blob_path(*digest)))
                .or_cannot("store", digest)
        };
        for group in batch.blobs.chunks(PARALLEL_SYNCS) {
            std::thread::scope(|scope| {
                let syncs: Vec<_> = group.iter().map(|blob| scope.spawn(|| place(blob))).collect();
                syncs
                    .into_iter()
                    .try_for_each(|sync| sync.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })?;
        }
        if !batch.blobs.is_empty() {
            let directory = self.0.layout.blobs();
            sync(&directory).or_cannot("sync", directory.display())?;
        }
        if batch.snapshots.is_empty() && batch.records.is_empty() && batch.used.is_empty() {
            return Ok(());
        }
        self.database().commit(&batch.snapshots, &batch.records, &batch.used)
    }
}
