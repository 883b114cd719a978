//! Directories that outlive a step, for the downloads of package managers and the like.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use overply_disk::WriteOptions;
use overply_plan::{CacheMount, Sharing};
use overply_store::{Held, NamedLock, Record, Snapshot, SnapshotId, Store, Writable};
use overply_tree::{Directory, Entry, Meta, Node, Timestamp, Tree};
use serde::{Deserialize, Serialize};

use super::bind::Stored;
use crate::step::Job;
use crate::{BuildError, Result, digest_of, locked};

const DIRECTORY: &str = "cache";

/// The cache mounts that this build has emptied. A step that ignores the cache does that, as in BuildKit.
#[derive(Default)]
pub(crate) struct CacheMounts(Mutex<HashSet<String>>);

/// Holds a writable layer that is never mounted: its own directory is the cache.
#[derive(Serialize, Deserialize)]
struct CacheMountRecord {
    layer: SnapshotId,
}

impl Record for CacheMountRecord {
    const KIND: &'static str = "cache-mount";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        vec![Held::Snapshot(self.layer)]
    }
}

pub(super) struct OpenCache {
    layer: Writable,
    _turn: Option<NamedLock>,
}

/// Mounts with one name share a directory. `seed` has the files of `from=`.
pub(super) fn name(mount: &CacheMount, seed: Option<&Stored>) -> String {
    let origin = seed.map(|seed| seed.snapshot.id());
    digest_of(&(&mount.id, mount.owner, origin, &mount.source)).to_string()
}

impl OpenCache {
    pub fn open(job: &Job<'_>, mount: &CacheMount, seed: Option<&Stored>) -> Result<Self> {
        let (store, name) = (job.build.builder.store, name(mount, seed));
        let (key, turn) = match mount.sharing {
            Sharing::Shared => (format!("{name} 0"), None),
            Sharing::Locked => (format!("{name} 0"), Some(store.lock(&format!("{name} 0"))?)),
            Sharing::Private => first_free(store, &name)?,
        };
        let _creating = store.lock(&format!("create {key}"))?;
        let is_due = !job.recipe.may_reuse && locked(&job.build.cache_mounts.0).insert(key.clone());
        if let Some(record) = store.records().get::<CacheMountRecord>(&key)?.filter(|_| !is_due) {
            return Ok(Self { layer: store.writables().open(record.layer)?, _turn: turn });
        }
        let mut layer = store.writables().create(&Snapshot::default())?;
        fill(job, mount, seed, &layer.files())?;
        store.records().put(&key, &CacheMountRecord { layer: layer.keep(0) })?;
        Ok(Self { layer, _turn: turn })
    }

    pub fn directory(&self) -> PathBuf {
        self.layer.files().join(DIRECTORY)
    }
}

/// Notes its size, so that it counts toward the cache's limit.
impl Drop for OpenCache {
    fn drop(&mut self) {
        let bytes = overply_store::disk_usage(&self.directory());
        self.layer.keep(bytes);
    }
}

fn first_free(store: &Store, name: &str) -> Result<(String, Option<NamedLock>)> {
    let mut number = 0;
    loop {
        let key = format!("{name} {number}");
        if let Some(turn) = store.try_lock(&key)? {
            return Ok((key, Some(turn)));
        }
        number += 1;
    }
}

fn fill(job: &Job<'_>, mount: &CacheMount, seed: Option<&Stored>, parent: &Path) -> Result<()> {
    let (uid, gid) = (mount.owner.uid, mount.owner.gid);
    let meta = Meta { uid, gid, mtime: Timestamp::now(), ..Meta::with_mode(mount.owner.mode) };
    let mut node = Node::new(DIRECTORY.as_bytes(), Entry::directory(meta));
    if let Some(stored) = seed {
        let found = stored.snapshot.tree().get(&stored.path)?.filter(|found| found.entry.is_directory());
        let found =
            found.ok_or_else(|| BuildError::Refused(format!("{} is not a directory", mount.source)))?;
        (node.entry, node.contents) = (found.entry.clone(), found.contents.clone());
    }
    let tree = Tree::new(Meta::default(), Directory::new(vec![node.into()]));
    let (changes, content) =
        (overply_tree::diff(&Tree::default(), &tree)?, job.build.builder.store.snapshots().content()?);
    let (root, options) =
        (overply_disk::open_directory(parent)?, WriteOptions { keep_owners: true, hash_all: false });
    overply_disk::write_changes(root.as_fd(), &changes, &*content, options)?;
    Ok(())
}
