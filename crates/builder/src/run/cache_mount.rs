//! Directories that outlive a step, for the downloads of package managers and the like.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use overply_disk::WriteOptions;
use overply_plan::{CacheMount, Sharing};
use overply_store::{Engine, NamedLock, Snapshot, Store, Writable};
use overply_tree::{Directory, Entry, Meta, Node, Timestamp, Tree, TreePath};

use super::bind::Stored;
use crate::job::Job;
use crate::key::CacheKey;
use crate::records::CacheMountRecord;
use crate::shared_cache::note_restored;
use crate::{BuildError, Result};

const DIRECTORY: &str = "cache";

pub(super) struct OpenCache {
    layer: Writable,
    _lock: Option<NamedLock>,
}

impl OpenCache {
    pub fn open(job: &Job<'_>, name: CacheKey, mount: &CacheMount, seed: Option<&Stored>) -> Result<Self> {
        let store = &job.build.services.store;
        let (key, lock) = match mount.sharing {
            Sharing::Shared => (CacheMountRecord::key(name, 0), None),
            Sharing::Locked => {
                (CacheMountRecord::key(name, 0), Some(store.lock(&CacheMountRecord::key(name, 0))?))
            }
            Sharing::Private => first_free(store, name)?,
        };
        let _creating = store.lock(&format!("create {key}"))?;
        let is_due = !job.key.may_reuse && job.build.emptied_mounts.lock().insert(key.clone());
        if let Some(record) = store.records().get::<CacheMountRecord>(&key)?.filter(|_| !is_due) {
            return Ok(Self { layer: store.writables().open(record.layer)?, _lock: lock });
        }
        // The plainest format, which takes no engine that works here.
        let mut layer = store.writables().create_for(Engine::Classic, &Snapshot::default())?;
        let restored = job
            .key
            .may_reuse
            .then(|| job.build.cache.shared.unpack_mount(job.build.services, name, &mount.id))
            .flatten();
        let shared = restored
            .as_ref()
            .map(|(snapshot, _)| Stored { snapshot: snapshot.clone(), path: TreePath::new(DIRECTORY) });
        fill(job, mount, shared.as_ref().or(seed), &layer.files())?;
        restored.map_or(Ok(()), |(_, layers)| note_restored(store, &layer, layers))?;
        store.records().put(&key, &CacheMountRecord { layer: layer.keep(0) })?;
        Ok(Self { layer, _lock: lock })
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

fn first_free(store: &Store, name: CacheKey) -> Result<(String, Option<NamedLock>)> {
    let mut number = 0;
    loop {
        let key = CacheMountRecord::key(name, number);
        if let Some(lock) = store.try_lock(&key)? {
            return Ok((key, Some(lock)));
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
        (overply_tree::diff(&Tree::default(), &tree)?, job.build.services.store.snapshots().content()?);
    let (root, options) = (
        overply_disk::open_directory(parent)?,
        WriteOptions { keep_owners: true, ..WriteOptions::default() },
    );
    overply_disk::write_changes(root.as_fd(), &changes, &*content, options)?;
    Ok(())
}
