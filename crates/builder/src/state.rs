//! A filesystem as a base and the steps on top of it. Its files are opened only when they are needed,
//! so a build that finds everything in the cache touches none.

use std::sync::{Arc, Mutex};

use overply_image::Digest;
use overply_store::{Layer, Snapshot, SnapshotId};
use overply_tree::{Costs, Totals};
use serde::{Deserialize, Serialize};

use crate::cache::StepRecord;
use crate::sources::BaseImage;
use crate::{BuildError, Builder, Result, locked};

/// The default is `scratch`.
#[derive(Clone, Default)]
pub(crate) struct State {
    pub base: Option<Arc<BaseImage>>,
    pub steps: Vec<Arc<StepResult>>,
}

/// What one execution of a step gave, wherever its files are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Execution {
    /// Never repeats: a step that runs again may give other files, and so must all that follow it.
    pub id: Digest,
    /// The cache key that is made of the contents that it read.
    pub key: Digest,
    /// Milliseconds since 1970.
    pub finished: i64,
    /// Entries and bytes, in the order of the fields of [`Costs`].
    costs: [(u64, u64); 5],
}

/// The step's layer is the difference of the two.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Snapshots {
    pub before: Option<SnapshotId>,
    pub after: Option<SnapshotId>,
}

pub(crate) struct StepResult {
    pub execution: Execution,
    /// Every key that leads to it.
    pub keys: Vec<Digest>,
    /// Its layer in a shared cache, if it came from one.
    pub shared: Option<Layer>,
    /// Empty only while `shared` has not been unpacked.
    pub snapshots: Mutex<Option<Snapshots>>,
}

impl Execution {
    pub fn new(id: Digest, key: Digest, costs: Costs) -> Self {
        let Costs { added, moved, metadata_only, copied_up, deleted } = costs;
        let costs = [added, moved, metadata_only, copied_up, deleted].map(|sum| (sum.entries, sum.bytes));
        Self { id, key, finished: jiff::Timestamp::now().as_millisecond(), costs }
    }

    pub fn costs(&self) -> Costs {
        let [added, moved, metadata_only, copied_up, deleted] =
            self.costs.map(|(entries, bytes)| Totals { entries, bytes, longest_path: 0 });
        Costs { added, moved, metadata_only, copied_up, deleted }
    }
}

impl State {
    /// Two states with one id have the same files.
    pub fn id(&self) -> Digest {
        let base = || self.base.as_ref().and_then(|base| base.chain_id());
        self.steps.last().map(|step| step.execution.id).or_else(base).unwrap_or(Digest::from_bytes([0; 32]))
    }

    /// Pulls the base image and fetches cached layers, as far as that is needed.
    pub fn snapshot(&self, builder: &Builder<'_>) -> Result<Snapshot> {
        self.snapshot_after(self.steps.len(), builder)
    }

    /// The snapshots before and after the step at `position`.
    pub fn around(&self, position: usize, builder: &Builder<'_>) -> Result<(Snapshot, Snapshot)> {
        let after = self.snapshot_after(position + 1, builder)?;
        let before = locked(&self.steps[position].snapshots).and_then(|snapshots| snapshots.before);
        Ok((builder.store.snapshots().open(before)?, after))
    }

    fn snapshot_after(&self, count: usize, builder: &Builder<'_>) -> Result<Snapshot> {
        let (store, steps) = (builder.store, &self.steps[..count]);
        let at_hand =
            |(position, step): (usize, &Arc<StepResult>)| Some((position + 1, (*locked(&step.snapshots))?));
        let (done, mut snapshot) = match (steps.iter().enumerate().rev().find_map(at_hand), &self.base) {
            (Some((done, snapshots)), _) => (done, store.snapshots().open(snapshots.after)?),
            (None, Some(base)) => (0, base.snapshot(builder)?),
            (None, None) => (0, Snapshot::default()),
        };
        for step in &steps[done..] {
            let mut slot = locked(&step.snapshots);
            if let (None, Some(layer)) = (*slot, &step.shared) {
                builder.check_cancelled()?;
                let text = format!("fetch cached layer {}", layer.diff_id.short());
                let unpack = || store.unpacker().unpack(&snapshot, layer).map_err(BuildError::CachedLayer);
                let after = builder.reporter.task(&text, unpack)?;
                let snapshots = *slot.insert(Snapshots { before: snapshot.id(), after: after.id() });
                StepRecord { execution: step.execution.clone(), snapshots }.save(store, &step.keys)?;
            }
            snapshot = store.snapshots().open(slot.and_then(|snapshots| snapshots.after))?;
        }
        Ok(snapshot)
    }
}
