//! The step cache.
//!
//! A key is made of the execution before the step, the step's definition, and what the step reads.
//! What it reads is named in up to two ways: by the stage or image that it comes from, which costs
//! nothing, and by its contents, which survive a rebuild of that stage. Times are never part of a key.

mod changed_files;
mod last_build;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use overply_disk::OrDiskError;
use overply_image::Digest;
use overply_store::{Held, Record, Snapshot, SnapshotId, Store};
use overply_tree::Costs;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::changed_files::changed_files;
pub(crate) use self::last_build::LastBuild;
use crate::shared_cache::SharedCache;
use crate::state::{Execution, Snapshots, StepResult};
use crate::{Result, digest_of, locked};

/// Raised when steps give other files than they did, so that older results are not served.
const KEY_VERSION: u32 = 1;

/// A step on one parent, whatever it reads.
pub(crate) struct Recipe {
    pub id: Digest,
    pub definition: Value,
    /// Otherwise only what this build executed counts.
    pub may_reuse: bool,
}

impl Recipe {
    pub fn new(parent: Digest, definition: Value, may_reuse: bool) -> Self {
        Self { id: digest_of(&(KEY_VERSION, parent, &definition)), definition, may_reuse }
    }

    pub fn key(&self, inputs: &[Digest]) -> Digest {
        digest_of(&(self.id, inputs))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StepRecord {
    pub execution: Execution,
    pub snapshots: Snapshots,
}

impl Record for StepRecord {
    const KIND: &'static str = "step";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        [self.snapshots.before, self.snapshots.after].into_iter().flatten().map(Held::Snapshot).collect()
    }
}

impl StepRecord {
    pub fn save(&self, store: &Store, keys: &[Digest]) -> Result<()> {
        Ok(keys.iter().try_for_each(|key| store.records().put_later(&key.to_string(), self))?)
    }
}

/// The last execution of a recipe, which the next is compared with.
#[derive(Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// What a COPY gave, or what each bind mount of a RUN showed.
    pub seen: Vec<Option<SnapshotId>>,
    /// The last COPY that wrote all its files. Later ones write only how they differ from it.
    pub whole: Option<Snapshots>,
}

impl Record for Lineage {
    const KIND: &'static str = "lineage";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        let whole = self.whole.and_then(|whole| whole.after);
        self.seen.iter().copied().chain([whole]).flatten().map(Held::Snapshot).collect()
    }
}

pub(crate) struct Cache<'a> {
    store: &'a Store,
    pub shared: &'a SharedCache,
    /// What this build executed or took from the shared cache.
    fresh: Mutex<HashMap<Digest, Arc<StepResult>>>,
    turns: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
}

impl<'a> Cache<'a> {
    pub fn new(store: &'a Store, shared: &'a SharedCache) -> Self {
        Self { store, shared, fresh: Mutex::default(), turns: Mutex::default() }
    }

    /// The lock that all steps with this recipe share.
    pub fn turn(&self, recipe: &Recipe) -> Arc<Mutex<()>> {
        locked(&self.turns).entry(recipe.id).or_default().clone()
    }

    /// Looks up the last of `keys`. Those before it found nothing, and will lead here from now on.
    pub fn find(&self, recipe: &Recipe, keys: &[Digest]) -> Result<Option<Arc<StepResult>>> {
        let Some((key, missed)) = keys.split_last() else { return Ok(None) };
        let fresh = locked(&self.fresh).get(key).cloned();
        if fresh.is_some() || !recipe.may_reuse {
            return Ok(fresh);
        }
        let shared = self.shared.step(key);
        // The shared cache's later steps follow its own execution, so that one wins.
        let is_usable =
            |record: &StepRecord| shared.is_none_or(|step| step.execution.id == record.execution.id);
        let local = self.store.records().get(&key.to_string())?.filter(is_usable);
        let (execution, snapshots) = match (local, shared) {
            (Some(record), _) => {
                record.save(self.store, missed)?;
                (record.execution, Some(record.snapshots))
            }
            (None, Some(step)) => (step.execution.clone(), None),
            (None, None) => return Ok(None),
        };
        let mut keys = keys.to_vec();
        keys.extend(Some(execution.key).filter(|content_key| content_key != key));
        let shared = shared.map(|step| step.layer.clone());
        let result = Arc::new(StepResult { execution, keys, shared, snapshots: snapshots.into() });
        Ok(Some(if snapshots.is_none() { self.remember(result) } else { result }))
    }

    /// Records an execution. The last of `keys` is made of the contents that it read.
    pub fn save(
        &self,
        keys: &[Digest],
        before: &Snapshot,
        after: &Snapshot,
        costs: Costs,
    ) -> Result<Arc<StepResult>> {
        let mut random = [0; 32];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())
            .or_cannot("read", "random bytes")?;
        let id = Digest::from_bytes(random);
        let execution = Execution::new(id, keys.last().copied().unwrap_or(id), costs);
        let record =
            StepRecord { execution, snapshots: Snapshots { before: before.id(), after: after.id() } };
        record.save(self.store, keys)?;
        let StepRecord { execution, snapshots } = record;
        let result =
            StepResult { execution, keys: keys.to_vec(), shared: None, snapshots: Some(snapshots).into() };
        Ok(self.remember(Arc::new(result)))
    }

    pub fn lineage(&self, recipe: &Recipe) -> Result<Option<Lineage>> {
        Ok(self.store.records().get(&recipe.id.to_string())?)
    }

    pub fn save_lineage(&self, recipe: &Recipe, lineage: &Lineage) -> Result<()> {
        Ok(self.store.records().put_later(&recipe.id.to_string(), lineage)?)
    }

    fn remember(&self, result: Arc<StepResult>) -> Arc<StepResult> {
        locked(&self.fresh).extend(result.keys.iter().map(|key| (*key, result.clone())));
        result
    }
}
