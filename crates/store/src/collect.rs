//! Evicting cache records, and deleting what nothing holds. Safe beside running builds.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use overply_disk::OrDiskError;
use overply_image::Digest;
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::database::{RecordSummary, now_in_milliseconds};
use crate::handle::Handle;
use crate::layout::remove_directory;
use crate::{Held, Result, SnapshotId};

/// Records that hold nothing, and the hashes of contexts, are dropped after this long without use.
const MEMO_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// Bounds the descriptors that hold exclusive leases.
const BATCH: usize = 128;

/// How much of the cache a collection leaves. Images, containers and all that they hold always stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// All cache records stay; only what nothing holds is deleted.
    Everything,
    /// The most recently used records that fit in this many bytes.
    Bytes(u64),
    Nothing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Collected {
    pub records: u64,
    pub objects: u64,
    pub bytes: u64,
}

/// Estimated bytes, by what keeps them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub kept: u64,
    pub cache: u64,
    pub garbage: u64,
}

/// Every published object, with its size and the objects that it needs.
pub(crate) struct Objects(HashMap<Held, (u64, Vec<Held>)>);

impl Objects {
    pub fn all(&self) -> impl Iterator<Item = Held> {
        self.0.keys().copied()
    }

    /// What `holds` leads to beyond `known`, and its size.
    pub fn reach(&self, holds: &[Held], known: &HashSet<Held>) -> (HashSet<Held>, u64) {
        let (mut reached, mut bytes, mut pending) = (HashSet::new(), 0, holds.to_vec());
        while let Some(object) = pending.pop() {
            if !known.contains(&object)
                && reached.insert(object)
                && let Some((size, needs)) = self.0.get(&object)
            {
                bytes += size;
                pending.extend(needs);
            }
        }
        (reached, bytes)
    }

    fn reach_all(&self, records: &[RecordSummary], kept: bool, live: &mut HashSet<Held>) -> u64 {
        let holds: Vec<Held> = records
            .iter()
            .filter(|record| record.kept == kept)
            .flat_map(|record| record.holds.clone())
            .collect();
        let (reached, bytes) = self.reach(&holds, live);
        live.extend(reached);
        bytes
    }

    /// Greater than that of any object that it needs.
    fn depth(&self, object: Held) -> usize {
        self.reach(&[object], &HashSet::new()).0.len()
    }
}

pub struct Collector(pub(crate) Arc<Handle>);

impl Collector {
    pub fn usage(&self) -> Result<Usage> {
        let (objects, records) = (self.objects()?, self.0.database().summaries()?);
        let mut live = HashSet::new();
        let kept = objects.reach_all(&records, true, &mut live);
        let cache = objects.reach_all(&records, false, &mut live);
        let all: u64 = objects.0.values().map(|(bytes, _)| bytes).sum();
        Ok(Usage { kept, cache, garbage: all - kept - cache })
    }

    /// Keeps the cache within `limit`. Below it, this only clears what crashed processes left,
    /// because deleting a large snapshot takes longer than most rebuilds.
    pub fn limit_cache(&self, limit: u64) -> Result<Collected> {
        self.0.flush()?;
        let usage = self.usage()?;
        if usage.cache + usage.garbage > limit {
            return self.collect(Retention::Bytes(limit));
        }
        self.sweep()?;
        Ok(Collected::default())
    }

    /// What any process has leased is left for a later collection.
    pub fn collect(&self, retention: Retention) -> Result<Collected> {
        self.collect_unused_for(retention, Duration::ZERO)
    }

    /// The records that were used less than `age` ago stay, whatever `retention` says.
    pub fn collect_unused_for(&self, retention: Retention, age: Duration) -> Result<Collected> {
        self.0.flush()?;
        let (objects, records) = (self.objects()?, self.0.database().summaries()?);
        let mut live = HashSet::new();
        objects.reach_all(&records, true, &mut live);
        let evicted = choose_evictions(&objects, &records, retention, age, &mut live);
        self.0.database().evict(&evicted)?;
        let mut collected = Collected { records: evicted.len() as u64, ..Collected::default() };
        let mut dead: Vec<Held> = objects.all().filter(|object| !live.contains(object)).collect();
        dead.sort_by_cached_key(|&object| std::cmp::Reverse(objects.depth(object)));
        for batch in dead.chunks(BATCH) {
            for object in self.delete_unheld(batch)? {
                collected.objects += 1;
                collected.bytes += objects.0.get(&object).map_or(0, |(bytes, _)| *bytes);
            }
        }
        if self.0.layout().has_data() {
            self.0.data()?;
        }
        self.sweep()?;
        self.drop_context_hashes(if retention == Retention::Nothing { age } else { MEMO_LIFETIME })?;
        Ok(collected)
    }

    /// Deletes those of `objects` that nothing holds and no other process has leased, without a collection.
    pub fn delete(&self, objects: &[Held]) -> Result<()> {
        self.0.lease.release(objects)?;
        self.delete_unheld(objects).map(drop)
    }

    /// The disk space that the pool takes on the host, if there is one.
    pub fn pool_size(&self) -> Result<Option<u64>> {
        let pool = overply_pool::Pool::new(self.0.layout().pool());
        Ok(pool.exists().then(|| pool.disk_usage()).transpose()?)
    }

    /// Gives the pool's free space back to the host at once, if there is a pool.
    pub fn trim(&self) -> Result<()> {
        if self.0.layout().has_data()
            && let Some(pool) = &self.0.data()?.filesystem.pool
        {
            pool.trim()?;
        }
        Ok(())
    }

    pub(crate) fn objects(&self) -> Result<Objects> {
        let mut objects = HashMap::new();
        let snapshots = self.0.database().snapshots()?;
        for row in snapshots {
            objects.insert(Held::Snapshot(row.id), (row.bytes, row.needs().map(Held::Snapshot).collect()));
        }
        for (name, entry) in entries(&self.0.layout().blobs())? {
            if let (Ok(digest), Ok(metadata)) = (Digest::from_hex(&name), entry.metadata()) {
                objects.insert(Held::Blob(digest), (metadata.len(), Vec::new()));
            }
        }
        Ok(Objects(objects))
    }

    /// The database forgets an object before its files go, so a crash leaves only strays.
    fn delete_unheld(&self, candidates: &[Held]) -> Result<Vec<Held>> {
        let (mut unleased, mut locks) = (Vec::new(), Vec::new());
        for &object in candidates {
            if let Some(lock) = self.0.lease.try_exclude(object)? {
                unleased.push(object);
                locks.push(lock);
            }
        }
        let forgotten = self.0.database().forget_unheld(&unleased)?;
        for object in &forgotten {
            match *object {
                Held::Snapshot(id) => remove_directory(&self.0.data()?.directory(id))?,
                Held::Blob(digest) => remove_file(&self.0.layout().blob(digest))?,
            }
        }
        Ok(forgotten)
    }

    /// Removes the temporary directories and unpublished snapshots of processes that have ended.
    fn sweep(&self) -> Result<()> {
        let mut strays = entries(&self.0.layout().tmp())?;
        if self.0.filesystem_in_use().is_some() {
            let known: HashSet<String> =
                self.0.database().snapshots()?.iter().map(|row| row.id.to_string()).collect();
            strays.extend(
                entries(&self.0.layout().snapshots())?.into_iter().filter(|(name, _)| !known.contains(name)),
            );
        }
        for (name, entry) in strays {
            let Some(id) = SnapshotId::parse(&name) else { continue };
            let Some(_unused) = self.0.lease.try_exclude(Held::Snapshot(id))? else { continue };
            if self.0.database().snapshot(id)?.is_none() {
                remove_directory(&entry.path())?;
            }
        }
        Ok(())
    }

    fn drop_context_hashes(&self, lifetime: Duration) -> Result<()> {
        for (_, entry) in entries(&self.0.layout().contexts())? {
            let age = entry
                .metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            let is_being_written = entry.file_name().as_encoded_bytes().starts_with(b".");
            if age.is_some_and(|age| age >= if is_being_written { MEMO_LIFETIME } else { lifetime }) {
                remove_file(&entry.path())?;
            }
        }
        Ok(())
    }
}

/// Adds what the surviving cache records hold to `live`.
fn choose_evictions<'a>(
    objects: &Objects,
    records: &'a [RecordSummary],
    retention: Retention,
    age: Duration,
    live: &mut HashSet<Held>,
) -> Vec<&'a RecordSummary> {
    let [oldest_memo, oldest_spared] =
        [MEMO_LIFETIME, age].map(|age| now_in_milliseconds() - age.as_millis() as i64);
    let (mut total, mut evicted) = (0, Vec::new());
    for record in records.iter().filter(|record| !record.kept) {
        let (reached, bytes) = objects.reach(&record.holds, live);
        let stays = match retention {
            _ if !age.is_zero() && record.used > oldest_spared => true,
            Retention::Everything => true,
            Retention::Bytes(limit) => {
                total + bytes <= limit && (!record.holds.is_empty() || record.used > oldest_memo)
            }
            Retention::Nothing => false,
        };
        if stays {
            total += bytes;
            live.extend(reached);
        } else {
            evicted.push(record);
        }
    }
    evicted
}

/// What a volume or a cache mount takes, as `du` counts it. What vanishes meanwhile counts as nothing.
pub fn disk_usage(directory: &Path) -> u64 {
    usage_beneath(directory, &Mutex::default())
}

/// `linked` has the inodes with several names that have been counted.
fn usage_beneath(directory: &Path, linked: &Mutex<HashSet<u64>>) -> u64 {
    let usage = |(_, entry): &(String, fs::DirEntry)| {
        let found = entry.metadata().ok()?;
        let beneath = if found.is_dir() { usage_beneath(&entry.path(), linked) } else { 0 };
        let is_new = found.is_dir() || found.nlink() == 1 || linked.lock().insert(found.ino());
        is_new.then(|| found.blocks() * 512 + beneath)
    };
    entries(directory).unwrap_or_default().par_iter().filter_map(usage).sum()
}

fn entries(directory: &Path) -> Result<Vec<(String, fs::DirEntry)>> {
    let listed = fs::read_dir(directory)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .or_cannot("read", directory.display())?;
    Ok(listed.into_iter().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry)).collect())
}

/// Another collection may have been quicker.
fn remove_file(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        result => Ok(result.or_cannot("remove", path.display())?),
    }
}
