//! Keeping the traces of one build.

use std::collections::HashSet;

use overply_image::Digest;
use overply_plan::{Mount, RunOp};
use overply_store::{Snapshot, SnapshotId, Store};
use parking_lot::Mutex;

use crate::key::{CacheKey, StepKey};
use crate::records::{Execution, Snapshots, Trace, TraceName, Traces};
use crate::services::Services;
use crate::state::State;
use crate::{BuildOptions, Executor, Ran, Result};

/// Branches, and projects with the same command, share a step's key.
const MOST_TRACES: usize = 8;

pub(crate) struct Recorder<'a> {
    services: &'a Services,
    executor: &'a dyn Executor,
    /// Unknown until a step has to run.
    is_on: Mutex<Option<bool>>,
    /// The steps whose earlier traces this build has dropped. It is held while a record is edited.
    forgotten: Mutex<HashSet<CacheKey>>,
}

impl<'a> Recorder<'a> {
    pub fn new(services: &'a Services, options: &BuildOptions, executor: &'a dyn Executor) -> Self {
        let is_on = (!options.reuse_steps).then_some(false).into();
        Self { services, executor, is_on, forgotten: Mutex::default() }
    }

    /// Whether steps are observed. The first call warns if they should be, and cannot.
    pub fn is_on(&self) -> Result<bool> {
        let mut is_on = self.is_on.lock();
        if is_on.is_none() {
            let obstacle = self.executor.obstacle_to_observing(&self.services.store)?;
            *is_on = Some(obstacle.is_none());
            if let Some(obstacle) = obstacle {
                self.services.reporter.warn(&format!("no step is reused: {obstacle}"), None);
            }
        }
        Ok(*is_on == Some(true))
    }

    /// Keeps the trace of a step that `ran` on `start`, if it has one, and names it in `execution`.
    /// `binds` has the digest and the snapshot of what each bind mount showed.
    pub fn record(
        &self,
        step: &StepKey,
        (parent, op): (&State, &RunOp),
        execution: &mut Execution,
        (start, ran): (&Snapshot, &Ran),
        (binds, shown): (Vec<Digest>, Vec<Option<SnapshotId>>),
    ) -> Result<()> {
        let store = &self.services.store;
        if !step.may_reuse {
            self.forget(store, step.traces())?;
        }
        let Some(observations) = &ran.observations else { return Ok(()) };
        // No tree has them, so they could be neither compared nor replayed.
        if store.snapshots().has_sockets(&ran.snapshot)? {
            return Ok(());
        }
        // An earlier command reaches this one unseen through a cache mount. And a file is touched so that it is
        // newer than what earlier commands made, which a recorded time is not once they have run again.
        let is_tied =
            op.mounts.iter().any(|mount| matches!(mount, Mount::Cache(_))) || has_retimed(start, ran)?;
        let follows = is_tied.then(|| parent.commands());
        execution.trace =
            Some(TraceName { key: step.traces(), id: execution.id, finished: execution.finished, follows });
        let snapshots = Snapshots { before: start.id(), after: ran.snapshot.id() };
        let mut trace = Trace::new(store, execution.clone(), binds, observations, snapshots)?;
        trace.shown = shown;
        self.keep(step.traces(), trace)
    }

    /// Makes `trace` the first to be tried.
    pub fn keep(&self, key: CacheKey, trace: Trace) -> Result<()> {
        let (store, _editing) = (&self.services.store, self.forgotten.lock());
        let Traces(mut traces) = Traces::of(store, key);
        traces.retain(|other| other.execution.trace != trace.execution.trace);
        traces.insert(0, trace);
        traces.truncate(MOST_TRACES);
        Ok(store.records().put_later(&key.to_string(), &Traces(traces))?)
    }

    /// Whoever forces a step to run wants no later build to bring its old result back.
    fn forget(&self, store: &Store, key: CacheKey) -> Result<()> {
        let mut forgotten = self.forgotten.lock();
        if forgotten.insert(key) && !Traces::of(store, key).0.is_empty() {
            store.records().put_later(&key.to_string(), &Traces::default())?;
        }
        Ok(())
    }
}

/// Whether the step gave a new time to a file of `start`.
fn has_retimed(start: &Snapshot, ran: &Ran) -> Result<bool> {
    for effect in &ran.effects {
        if let Some(old) = start.tree().get(&effect.path)?.filter(|old| !old.entry.is_directory())
            && let Some(new) = ran.snapshot.tree().get(&effect.path)?
            && new.entry.meta.mtime != old.entry.meta.mtime
        {
            return Ok(true);
        }
    }
    Ok(false)
}
