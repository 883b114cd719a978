//! What the cache keeps of steps and exports. The JSON of these types is part of the store's format.

use overply_image::Digest;
use overply_store::{Held, Layer, Record, Snapshot, SnapshotId, StepLayer, Store};
use overply_tree::{Change, Costs, Observations, Totals, Tree};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::key::CacheKey;
use crate::{BuildError, Result};

/// What one execution of a step gave, wherever its files are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Execution {
    /// Never repeats: a step that runs again may give other files, and so must all that follow it.
    pub id: Digest,
    /// The cache key that is made of the contents that it read.
    pub key: CacheKey,
    /// Milliseconds since 1970.
    pub finished: i64,
    /// Entries and bytes, in the order of the fields of [`Costs`].
    costs: [(u64, u64); 5],
    /// The trace that it left, or that it was replayed from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<TraceName>,
    /// Whether it ran a command.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_command: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TraceName {
    pub key: CacheKey,
    /// The execution that was observed.
    pub id: Digest,
    /// When that finished.
    pub finished: i64,
    /// Set if it holds only after the same runs of the commands before it, which this names.
    pub follows: Option<Digest>,
}

/// The step's layer is the difference of the two.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Snapshots {
    pub before: Option<SnapshotId>,
    pub after: Option<SnapshotId>,
}

pub(crate) struct StepResult {
    pub execution: Execution,
    /// Every key that leads to it.
    pub keys: Vec<CacheKey>,
    /// Its layer in a shared cache, if it came from one.
    pub shared: Option<StepLayer>,
    /// Its changes as a snapshot over nothing, if it was executed on an outline: see [`crate::outline`].
    pub alone: Option<Option<SnapshotId>>,
    /// Empty only while `shared` or `alone` has not been applied to the parent's files.
    pub snapshots: Mutex<Option<Snapshots>>,
}

impl StepResult {
    /// The changes of a step that was executed alone, and the snapshot that holds their files.
    pub fn lone_changes(&self, store: &Store) -> Result<Option<(Vec<Change>, Snapshot)>> {
        let Some(holder) = self.alone.map(|id| store.snapshots().open(id)).transpose()? else {
            return Ok(None);
        };
        Ok(Some((overply_tree::diff(&Tree::default(), holder.tree())?, holder)))
    }
}

impl Execution {
    pub fn new(id: Digest, key: CacheKey, costs: Costs) -> Self {
        let Costs { added, moved, metadata_only, copied_up, deleted } = costs;
        let costs = [added, moved, metadata_only, copied_up, deleted].map(|sum| (sum.entries, sum.bytes));
        Self {
            id,
            key,
            finished: jiff::Timestamp::now().as_millisecond(),
            costs,
            trace: None,
            is_command: false,
        }
    }

    pub fn costs(&self) -> Costs {
        let [added, moved, metadata_only, copied_up, deleted] =
            self.costs.map(|(entries, bytes)| Totals { entries, bytes, longest_path: 0 });
        Costs { added, moved, metadata_only, copied_up, deleted }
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
    pub fn save(&self, store: &Store, keys: &[CacheKey]) -> Result<()> {
        Ok(keys.iter().try_for_each(|key| store.records().put_later(&key.to_string(), self))?)
    }
}

/// A step that was executed without its parent's files.
#[derive(Serialize, Deserialize)]
pub(crate) struct LoneStepRecord {
    pub execution: Execution,
    /// Has the step's changes, and nothing beneath them.
    pub changes: Option<SnapshotId>,
}

impl Record for LoneStepRecord {
    const KIND: &'static str = "lone-step";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        self.changes.map(Held::Snapshot).into_iter().collect()
    }
}

/// The last execution with one step key, which the next is compared with.
#[derive(Serialize, Deserialize)]
pub(crate) struct PreviousRun {
    /// What a COPY gave, or what each bind mount of a RUN showed.
    pub seen: Vec<Option<SnapshotId>>,
    /// The last COPY that wrote all its files. Later ones write only how they differ from it.
    pub whole: Option<Snapshots>,
}

impl Record for PreviousRun {
    const KIND: &'static str = "lineage";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        let whole = self.whole.and_then(|whole| whole.after);
        self.seen.iter().copied().chain([whole]).flatten().map(Held::Snapshot).collect()
    }
}

/// What one execution of a RUN observed and did: see [`crate::reuse`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trace {
    pub execution: Execution,
    /// The digest of the files that each bind mount showed.
    pub binds: Vec<Digest>,
    /// Those files, where the store has them.
    pub shown: Vec<Option<SnapshotId>>,
    /// A blob. It starts with the execution's id, so that a damaged one never stands in for a later one.
    observations: Digest,
    pub snapshots: Snapshots,
}

impl Trace {
    pub fn new(
        store: &Store,
        execution: Execution,
        binds: Vec<Digest>,
        observations: &Observations,
        snapshots: Snapshots,
    ) -> Result<Self> {
        let observations =
            store.blobs().add(&[execution.id.as_bytes(), &observations.encode()[..]].concat())?;
        Ok(Self { execution, binds, shown: Vec::new(), observations, snapshots })
    }

    /// What it observed, and the snapshots before and after it.
    pub fn open(&self, store: &Store) -> Result<(Observations, Snapshot, Snapshot)> {
        let bytes = store.blobs().read(self.observations)?;
        let rest = bytes.strip_prefix(self.execution.id.as_bytes());
        let (observations, _) = Self::decode(rest.filter(|_| Digest::of(&bytes) == self.observations))?;
        let Snapshots { before, after } = self.snapshots;
        Ok((observations, store.snapshots().open(before)?, store.snapshots().open(after)?))
    }

    pub fn decode(bytes: Option<&[u8]>) -> Result<(Observations, Tree)> {
        let decoded = bytes.and_then(Observations::decode);
        decoded.ok_or_else(|| BuildError::Refused("the trace is damaged, or of an unknown format".into()))
    }
}

/// Those of one step, the last to have served first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Traces(pub Vec<Trace>);

impl Traces {
    /// A record that cannot be read has none.
    pub fn of(store: &Store, key: CacheKey) -> Self {
        let found = store.records().get(&key.to_string());
        found
            .inspect_err(|error| tracing::debug!(%error, "no traces"))
            .unwrap_or_default()
            .unwrap_or_default()
    }
}

impl Record for Traces {
    const KIND: &'static str = "traces";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        let mut held = Vec::new();
        for Trace { shown, observations, snapshots, .. } in &self.0 {
            held.push(Held::Blob(*observations));
            let all = shown.iter().copied().chain([snapshots.before, snapshots.after]);
            held.extend(all.flatten().map(Held::Snapshot));
        }
        held
    }
}

/// Remembered, so that a build in which nothing changed reads no file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OwnLayers {
    /// Names the last step's execution, and how the layers were made.
    pub key: CacheKey,
    pub layers: Vec<Layer>,
    /// Of the files in them.
    pub bytes: u64,
    pub saved_bytes: u64,
    /// For each of the last steps that mount nothing and alter no earlier layer, the layers before it.
    #[serde(default)]
    pub prefixes: Vec<Prefix>,
}

/// As [`OwnLayers`], for the first of its layers.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Prefix {
    pub key: CacheKey,
    pub bytes: u64,
    pub saved_bytes: u64,
}

impl OwnLayers {
    /// Bounds what a cache of many small steps takes in memory.
    pub const MAX_PREFIXES: usize = 32;

    /// Those before the last step, if they are known.
    pub fn shorter(&self) -> Option<Self> {
        let (&Prefix { key, bytes, saved_bytes }, prefixes) = self.prefixes.split_last()?;
        let layers = self.layers.split_last()?.1.to_vec();
        Some(Self { key, layers, bytes, saved_bytes, prefixes: prefixes.to_vec() })
    }
}

impl Record for OwnLayers {
    const KIND: &'static str = "export";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        self.layers.iter().flat_map(Layer::holds).collect()
    }
}

/// Holds a writable layer that is never mounted: its own directory is the cache.
#[derive(Serialize, Deserialize)]
pub(crate) struct CacheMountRecord {
    pub layer: SnapshotId,
}

impl Record for CacheMountRecord {
    const KIND: &'static str = "cache-mount";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        vec![Held::Snapshot(self.layer)]
    }
}

impl CacheMountRecord {
    /// A private mount has a directory for each step that uses it at once. The others have only number 0.
    pub fn key(name: CacheKey, number: usize) -> String {
        format!("{name} {number}")
    }
}
