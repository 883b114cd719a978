//! A filesystem as a base and the steps on top of it. Its files are opened only when they are needed,
//! so a build that finds everything in the cache touches none.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use overply_image::{Digest, ImageConfig};
use overply_store::{Purpose, Snapshot};
use overply_tree::Change;

use crate::base_image::BaseImage;
use crate::key::CacheKey;

use crate::records::{Snapshots, StepRecord, StepResult};
use crate::services::Services;
use crate::{BuildError, Result};

/// The default is `scratch`.
#[derive(Clone, Default)]
pub(crate) struct State {
    pub base: Option<Arc<BaseImage>>,
    pub steps: Vec<Arc<StepResult>>,
}

/// The stages of one platform, after they have run.
pub(crate) struct Finished {
    pub target: Arc<StageResult>,
    pub stages: Vec<Arc<StageResult>>,
    pub config: ImageConfig,
    pub epoch: Option<i64>,
    pub fingerprints: Fingerprints,
}

/// What lets a later build defer stages: see [`crate::deferred`].
#[derive(Default)]
pub(crate) struct Fingerprints {
    /// That of each stage after each of its steps.
    pub all: BTreeSet<Digest>,
    /// By execution, the key that names the stages that it read by their fingerprints.
    pub keys: HashMap<Digest, CacheKey>,
}

#[derive(Clone, Default)]
pub(crate) struct StageResult {
    pub state: State,
    /// Each instruction since the base image, and whether it is the next of the state's steps.
    pub history: Vec<(String, bool)>,
    /// Whether a step ran, so that those after it cannot be cached.
    pub has_run: bool,
    /// How many steps have followed the last that mounted the files.
    pub unmounted_steps: usize,
    /// `None` before the first step.
    pub fingerprint: Option<Digest>,
}

impl StageResult {
    pub fn fingerprint(&self) -> Digest {
        self.fingerprint.unwrap_or_else(|| self.state.id())
    }
}

impl State {
    /// Two states with one id have the same files.
    pub fn id(&self) -> Digest {
        let base = || self.base.as_ref().and_then(|base| base.chain_id());
        self.steps.last().map(|step| step.execution.id).or_else(base).unwrap_or(Digest::from_bytes([0; 32]))
    }

    /// Names the runs of its commands. A replay counts as the run that it repeats.
    pub fn commands(&self) -> Digest {
        let runs = self.steps.iter().filter_map(|step| {
            let execution = &step.execution;
            execution.trace.map(|trace| trace.id).or(execution.is_command.then_some(execution.id))
        });
        Digest::of(&Vec::from_iter(runs.flat_map(|id| *id.as_bytes())))
    }

    /// The state after the first `count` steps.
    pub fn prefix(&self, count: usize) -> Self {
        Self { base: self.base.clone(), steps: self.steps[..count].to_vec() }
    }

    /// Whether its snapshot can be had without a download.
    pub fn is_at_hand(&self, services: &Services) -> Result<bool> {
        match (self.steps.last(), &self.base) {
            (Some(last), _) => Ok(last.snapshots.try_lock().is_some_and(|snapshots| snapshots.is_some())),
            (None, base) => base.as_ref().map_or(Ok(true), |base| base.is_at_hand(services)),
        }
    }

    /// Pulls the base image and fetches cached layers, as far as that is needed.
    pub fn snapshot(&self, services: &Services) -> Result<Snapshot> {
        self.snapshot_for(services, Purpose::Reading)
    }

    pub fn snapshot_for(&self, services: &Services, purpose: Purpose) -> Result<Snapshot> {
        self.snapshot_after(self.steps.len(), services, purpose)
    }

    /// The snapshots before and after the step at `position`.
    pub fn around(&self, position: usize, services: &Services) -> Result<(Snapshot, Snapshot)> {
        let after = self.snapshot_after(position + 1, services, Purpose::Reading)?;
        let before = self.steps[position].snapshots.lock().and_then(|snapshots| snapshots.before);
        Ok((services.store.snapshots().open(before)?, after))
    }

    /// What the step at `position` changed, and a snapshot that holds the files.
    pub fn changes(&self, position: usize, services: &Services) -> Result<(Vec<Change>, Snapshot)> {
        let step = &self.steps[position];
        let is_apart = step.snapshots.lock().is_none();
        if is_apart && let Some(lone) = step.lone_changes(&services.store)? {
            return Ok(lone);
        }
        let (before, after) = self.around(position, services)?;
        Ok((overply_tree::diff(before.tree(), after.tree())?, after))
    }

    /// The base image and all missing layers are fetched at the same time.
    fn snapshot_after(&self, count: usize, services: &Services, purpose: Purpose) -> Result<Snapshot> {
        let (store, steps) = (&services.store, &self.steps[..count]);
        let first = steps.iter().rposition(|step| step.snapshots.lock().is_some()).unwrap_or(0);
        // Always locked in this order. Another stage may have restored some of them meanwhile.
        let mut missing = Vec::from_iter(steps[first..].iter().map(|step| (step, step.snapshots.lock())));
        let done = missing.iter().rposition(|(_, slot)| slot.is_some()).map_or(0, |last| last + 1);
        let at_hand = missing.drain(..done).next_back().and_then(|(_, slot)| *slot);
        let cached = Vec::from_iter(missing.iter().filter_map(|&(step, _)| step.shared.as_ref()));
        let restored = store.unpacker().for_purpose(purpose).restoring(&cached, |mut restorer| {
            let mut snapshot = match (at_hand, &self.base) {
                (Some(snapshots), _) => store.snapshots().open(snapshots.after)?,
                (None, Some(base)) => base.snapshot(services)?,
                (None, None) => Snapshot::default(),
            };
            for (step, mut slot) in missing {
                services.check_cancelled()?;
                let after = match &step.shared {
                    Some(cached) => {
                        let text = format!("fetch cached layer {}", cached.layer.diff_id.short());
                        let restore = || restorer.restore(&snapshot, cached).map_err(BuildError::CachedLayer);
                        services.reporter.task(&text, restore)?
                    }
                    None => {
                        let (snapshots, mut tree) =
                            (store.snapshots().for_purpose(purpose), snapshot.tree().clone());
                        tree.apply(&step.lone_changes(store)?.unwrap_or_default().0)?;
                        snapshots.write(&snapshot, &tree, &*snapshots.content()?, false)?.snapshot
                    }
                };
                let snapshots = *slot.insert(Snapshots { before: snapshot.id(), after: after.id() });
                StepRecord { execution: step.execution.clone(), snapshots }.save(store, &step.keys)?;
                snapshot = after;
            }
            Ok(snapshot)
        });
        restored?
    }
}
