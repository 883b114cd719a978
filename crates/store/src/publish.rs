//! Making new objects and records durable and visible, in batches, while the work goes on.
//!
//! The order of a batch is: sync the snapshots' filesystem; sync and rename the blobs; commit to
//! the database. A crash at any point leaves only files that nothing refers to.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_image::Digest;
use parking_lot::Mutex;

use crate::database::{Database, NewRecord};
use crate::layout::Layout;
use crate::row::SnapshotRow;
use crate::{Result, SnapshotId, StoreError};

/// Syncs that wait at the same time share a flush of the disk.
const PARALLEL_SYNCS: usize = 32;

#[derive(Default)]
pub(crate) struct Queue {
    batches: Mutex<Batches>,
    /// Held during a batch. A failed sync does not say what was lost, so nothing else of the same work
    /// may be published after it. Other work has a queue of its own.
    failure: Mutex<Option<String>>,
}

#[derive(Default)]
struct Batches {
    next: Batch,
    /// Stays here until it is committed, so that its owner sees it throughout.
    under_way: Arc<Batch>,
}

#[derive(Default)]
struct Batch {
    snapshots: HashMap<SnapshotId, SnapshotRow>,
    needs_sync: bool,
    blobs: HashMap<Digest, PathBuf>,
    records: Vec<NewRecord>,
    /// The position of the newest record under each kind and key.
    newest: HashMap<(&'static str, String), usize>,
    removed: Vec<(&'static str, String)>,
    used: Vec<(&'static str, String)>,
}

impl Queue {
    pub fn record(&self, kind: &'static str, key: &str) -> Option<String> {
        let name = (kind, key.to_owned());
        self.find(|batch| Some(batch.records[*batch.newest.get(&name)?].value.clone()))
    }

    pub fn snapshot(&self, id: SnapshotId) -> Option<SnapshotRow> {
        self.find(|batch| batch.snapshots.get(&id).copied())
    }

    pub fn blob(&self, digest: Digest) -> Option<PathBuf> {
        self.find(|batch| batch.blobs.get(&digest).cloned())
    }

    fn find<T>(&self, look: impl Fn(&Batch) -> Option<T>) -> Option<T> {
        let batches = self.batches.lock();
        look(&batches.next).or_else(|| look(&batches.under_way))
    }

    /// Without `needs_sync`, a crash may lose its files.
    pub fn add_snapshot(&self, row: SnapshotRow, needs_sync: bool) {
        let batch = &mut self.batches.lock().next;
        batch.snapshots.insert(row.id, row);
        batch.needs_sync |= needs_sync;
    }

    pub fn add_blob(&self, digest: Digest, file: PathBuf) {
        self.batches.lock().next.blobs.insert(digest, file);
    }

    /// Gives whether their batch had no records yet.
    pub fn add_edits(&self, records: Vec<NewRecord>, removed: Vec<(&'static str, String)>) -> bool {
        let batch = &mut self.batches.lock().next;
        let is_first = batch.records.is_empty();
        for record in records {
            batch.newest.insert((record.kind, record.key.clone()), batch.records.len());
            batch.records.push(record);
        }
        batch.removed.extend(removed);
        is_first
    }

    pub fn note_use(&self, kind: &'static str, key: &str) {
        self.batches.lock().next.used.push((kind, key.to_owned()));
    }

    pub fn flush(
        &self,
        layout: &Layout,
        database: &Mutex<Database>,
        sync_snapshots: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut failure = self.failure.lock();
        if let Some(cause) = &*failure {
            return Err(StoreError::NotPublished(cause.clone()));
        }
        let batch = {
            let mut batches = self.batches.lock();
            batches.under_way = Arc::new(std::mem::take(&mut batches.next));
            batches.under_way.clone()
        };
        let publish = || {
            if batch.needs_sync {
                sync_snapshots()?;
            }
            place_blobs(&batch.blobs, layout)?;
            if batch.snapshots.is_empty() && batch.records.len() + batch.removed.len() + batch.used.len() == 0
            {
                return Ok(());
            }
            database.lock().commit(batch.snapshots.values(), &batch.records, &batch.removed, &batch.used)
        };
        publish().inspect_err(|error| *failure = Some(error.to_string()))?;
        self.batches.lock().under_way = Arc::default();
        Ok(())
    }
}

fn place_blobs(blobs: &HashMap<Digest, PathBuf>, layout: &Layout) -> Result<()> {
    let sync = |path: &Path| File::open(path)?.sync_all();
    let place = |(digest, file): (&Digest, &PathBuf)| {
        sync(file).and_then(|()| std::fs::rename(file, layout.blob(*digest))).or_cannot("store", digest)
    };
    for group in Vec::from_iter(blobs).chunks(PARALLEL_SYNCS) {
        std::thread::scope(|scope| {
            let start = |&blob| std::thread::Builder::new().spawn_scoped(scope, move || place(blob));
            let syncs = group.iter().map(start).collect::<Result<Vec<_>, _>>();
            syncs
                .or_cannot("start", "a thread")?
                .into_iter()
                .try_for_each(|sync| sync.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
    }
    if !blobs.is_empty() {
        let directory = layout.blobs();
        sync(&directory).or_cannot("sync", directory.display())?;
    }
    Ok(())
}
