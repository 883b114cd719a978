//! A filesystem as a base and the steps on top of it. Its files are opened only when they are needed,
//! so a build that finds everything in the cache touches none.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use overply_image::{Digest, ImageConfig};
use overply_store::Snapshot;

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

    /// Pulls the base image and fetches cached layers, as far as that is needed.
    pub fn snapshot(&self, services: &Services) -> Result<Snapshot> {
        self.snapshot_after(self.steps.len(), services)
    }

    /// The snapshots before and after the step at `position`.
    pub fn around(&self, position: usize, services: &Services) -> Result<(Snapshot, Snapshot)> {
        let after = self.snapshot_after(position + 1, services)?;
        let before = self.steps[position].snapshots.lock().and_then(|snapshots| snapshots.before);
        Ok((services.store.snapshots().open(before)?, after))
    }

    fn snapshot_after(&self, count: usize, services: &Services) -> Result<Snapshot> {
        let (store, steps) = (&services.store, &self.steps[..count]);
        let at_hand =
            |(position, step): (usize, &Arc<StepResult>)| Some((position + 1, (*step.snapshots.lock())?));
        let (done, mut snapshot) = match (steps.iter().enumerate().rev().find_map(at_hand), &self.base) {
            (Some((done, snapshots)), _) => (done, store.snapshots().open(snapshots.after)?),
            (None, Some(base)) => (0, base.snapshot(services)?),
            (None, None) => (0, Snapshot::default()),
        };
        for step in &steps[done..] {
            let mut slot = step.snapshots.lock();
            if let (None, Some(cached)) = (*slot, &step.shared) {
                services.check_cancelled()?;
                let text = format!("fetch cached layer {}", cached.layer.diff_id.short());
                let unpack = || store.unpacker().unpack(&snapshot, cached).map_err(BuildError::CachedLayer);
                let after = services.reporter.task(&text, unpack)?;
                let snapshots = *slot.insert(Snapshots { before: snapshot.id(), after: after.id() });
                StepRecord { execution: step.execution.clone(), snapshots }.save(store, &step.keys)?;
            }
            snapshot = store.snapshots().open(slot.and_then(|snapshots| snapshots.after))?;
        }
        Ok(snapshot)
    }
}
