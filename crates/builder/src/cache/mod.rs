//! The step cache.
//!
//! A key is made of the execution before the step, the step's definition, and what the step reads.
//! What it reads is named in up to two ways: by the stage or image that it comes from, which costs
//! nothing, and by its contents, which survive a rebuild of that stage. Times are never part of a key.

mod changed_files;
mod last_build;
mod locks;

use std::collections::HashMap;
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_image::Digest;
use overply_store::{Snapshot, Store};
use overply_tree::Costs;
use parking_lot::Mutex;

pub(crate) use self::changed_files::{changed_fields, changed_files};
pub(crate) use self::last_build::LastBuild;
use self::locks::StepLock;
pub(crate) use self::locks::StepLocks;
use crate::Result;
use crate::key::{CacheKey, StepKey};
use crate::records::{Execution, LoneStepRecord, PreviousRun, Snapshots, StepRecord, StepResult};
use crate::services::Services;
use crate::shared_cache::SharedCache;

pub(crate) struct Cache<'a> {
    store: &'a Store,
    pub shared: &'a SharedCache,
    /// What this build executed or took from the shared cache.
    fresh: Mutex<HashMap<CacheKey, Arc<StepResult>>>,
    services: &'a Arc<Services>,
    locks: &'a StepLocks,
    /// Kept until the build ends, so that others learn from them which steps it has been at.
    used_locks: Mutex<Vec<Arc<StepLock>>>,
}

impl<'a> Cache<'a> {
    pub fn new(services: &'a Arc<Services>, shared: &'a SharedCache, locks: &'a StepLocks) -> Self {
        let (fresh, used_locks) = Default::default();
        Self { store: &services.store, shared, fresh, services, locks, used_locks }
    }

    /// Calls `work` once no other stage or build of the session is at `step`.
    pub fn alone_at(
        &self,
        step: &StepKey,
        work: impl FnOnce() -> Result<Arc<StepResult>>,
    ) -> Result<Arc<StepResult>> {
        let lock = self.locks.get(step.id);
        self.used_locks.lock().push(lock.clone());
        let mut last_build = lock.acquire(self.services)?;
        *last_build = Arc::downgrade(self.services);
        let result = work()?;
        if !step.may_reuse {
            self.locks.note_afresh(result.execution.id, self.services);
        }
        Ok(result)
    }

    /// Looks up the last of `keys`. Those before it found nothing, and will lead here from now on.
    pub fn find(&self, step: &StepKey, keys: &[CacheKey]) -> Result<Option<Arc<StepResult>>> {
        let Some((key, missed)) = keys.split_last() else { return Ok(None) };
        let fresh = self.fresh.lock().get(key).cloned();
        if fresh.is_some() || !(step.may_reuse || self.is_afresh(key)?) {
            return Ok(fresh);
        }
        let shared = self.shared.step(key).filter(|_| step.may_reuse);
        // The shared cache's later steps follow its own execution, so that one wins.
        let is_usable =
            |record: &StepRecord| shared.is_none_or(|step| step.execution.id == record.execution.id);
        let local = self.store.records().get(&key.to_string())?.filter(is_usable);
        let (execution, snapshots, alone) = match (local, shared) {
            (Some(record), _) => {
                record.save(self.store, missed)?;
                (record.execution, Some(record.snapshots), None)
            }
            (None, Some(step)) => (step.execution.clone(), None, None),
            (None, None) => match self.store.records().get(&key.to_string())? {
                Some(LoneStepRecord { execution, changes }) => (execution, None, Some(changes)),
                None => return Ok(None),
            },
        };
        if !self.shared.is_recent(&execution) {
            return Ok(None);
        }
        let mut keys = keys.to_vec();
        keys.extend(Some(execution.key).filter(|content_key| content_key != key));
        let shared = shared.map(|step| step.changes.clone());
        let result = Arc::new(StepResult { execution, keys, shared, alone, snapshots: snapshots.into() });
        Ok(Some(if snapshots.is_none() { self.remember(result) } else { result }))
    }

    /// Records an execution. The last of `keys` is made of the contents that it read.
    pub fn save(
        &self,
        keys: &[CacheKey],
        before: &Snapshot,
        after: &Snapshot,
        costs: Costs,
    ) -> Result<Arc<StepResult>> {
        self.save_execution(keys, before, after, new_execution(keys, costs)?)
    }

    pub fn save_execution(
        &self,
        keys: &[CacheKey],
        before: &Snapshot,
        after: &Snapshot,
        execution: Execution,
    ) -> Result<Arc<StepResult>> {
        let record =
            StepRecord { execution, snapshots: Snapshots { before: before.id(), after: after.id() } };
        record.save(self.store, keys)?;
        let StepRecord { execution, snapshots } = record;
        let result = StepResult {
            execution,
            keys: keys.to_vec(),
            shared: None,
            alone: None,
            snapshots: Some(snapshots).into(),
        };
        Ok(self.remember(Arc::new(result)))
    }

    /// As [`Cache::save`], for a step whose `changes` lie on nothing.
    pub fn save_alone(&self, keys: &[CacheKey], changes: &Snapshot, costs: Costs) -> Result<Arc<StepResult>> {
        let record = LoneStepRecord { execution: new_execution(keys, costs)?, changes: changes.id() };
        keys.iter().try_for_each(|key| self.store.records().put_later(&key.to_string(), &record))?;
        let (execution, keys, alone) = (record.execution, keys.to_vec(), Some(record.changes));
        Ok(self.remember(Arc::new(StepResult {
            execution,
            keys,
            shared: None,
            alone,
            snapshots: None.into(),
        })))
    }

    pub fn previous_run(&self, step: &StepKey) -> Result<Option<PreviousRun>> {
        Ok(self.store.records().get(&step.id.to_string())?)
    }

    pub fn save_previous_run(&self, step: &StepKey, run: &PreviousRun) -> Result<()> {
        Ok(self.store.records().put_later(&step.id.to_string(), run)?)
    }

    fn is_afresh(&self, key: &CacheKey) -> Result<bool> {
        let record = self.store.records().peek::<StepRecord>(&key.to_string())?;
        Ok(record.is_some_and(|record| self.locks.is_afresh(record.execution.id)))
    }

    fn remember(&self, result: Arc<StepResult>) -> Arc<StepResult> {
        self.fresh.lock().extend(result.keys.iter().map(|key| (*key, result.clone())));
        result
    }
}

pub(crate) fn new_execution(keys: &[CacheKey], costs: Costs) -> Result<Execution> {
    let mut random = [0; 32];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())
        .or_cannot("read", "random bytes")?;
    let id = Digest::from_bytes(random);
    Ok(Execution::new(id, keys.last().copied().unwrap_or(CacheKey(id)), costs))
}
