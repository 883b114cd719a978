//! Finding a trace that holds on a step's parent, and making the step's result of it.

use std::cmp::Reverse;
use std::sync::Arc;

use overply_image::Digest;
use overply_store::{Snapshot, SnapshotId};
use overply_text::Count;

use super::compare::{broken_observation, count_changed};
use crate::Result;
use crate::cache::new_execution;
use crate::job::Job;
use crate::key::CacheKey;
use crate::reader::Reader;
use crate::records::{Execution, Snapshots, StepResult, Trace, Traces};
use crate::shared_cache::SharedTrace;

const MOUNTS_CHANGED: &str = "the files that it mounts have changed";
const TIED: &str = "a command before it ran again, and it mounts a cache or gives a file a new time";

/// Says how the step's bind mounts differ from the snapshots that they once showed.
type ChangesSince<'a> = &'a dyn Fn(&[Option<SnapshotId>]) -> Result<Option<String>>;

/// What a step reads besides its parent.
pub(crate) struct Reading<'a> {
    /// The digest of the files that each bind mount shows.
    pub binds: &'a [Digest],
    pub changes_since: ChangesSince<'a>,
}

enum Source<'a> {
    Store(&'a Trace),
    Shared(&'a SharedTrace),
}

/// With the reason, for the user.
enum Verdict {
    Reuse { trace: Box<Trace>, after: Snapshot, reason: String },
    Run(String),
}

/// Saves the result under `keys`. `prepare` makes the snapshot that the command would start on.
pub(crate) fn replay(
    job: &Job<'_>,
    reading: &Reading<'_>,
    keys: &[CacheKey],
    prepare: impl FnOnce(&Snapshot) -> Result<Snapshot>,
) -> Result<Option<Arc<StepResult>>> {
    let (build, key) = (job.build, job.key.traces());
    let (Traces(local), shared) = (Traces::of(&build.services.store, key), build.cache.shared.traces(key));
    let local = local.iter().map(|trace| (&trace.execution, Source::Store(trace)));
    let shared = shared.into_iter().map(|(execution, trace)| (execution, Source::Shared(trace)));
    let mut candidates = Vec::new();
    for (execution, source) in
        local.chain(shared).filter(|(execution, _)| build.cache.shared.is_recent(execution))
    {
        // A command that stands twice in a stage is meant to run twice.
        let is_unused = job.state.steps.iter().all(|step| step.execution.trace != execution.trace);
        candidates.extend(execution.trace.filter(|_| is_unused).map(|name| (name, execution, source)));
    }
    // A later run may have been forced, to replace the others.
    candidates.sort_by_key(|(name, ..)| Reverse(name.finished));
    if candidates.is_empty() {
        return Ok(None);
    }
    let before = job.parent()?;
    let trial = Trial { job, reading, start: prepare(&before)?, reader: Reader::new(build.services) };
    if build.services.store.snapshots().has_sockets(&trial.start)? {
        job.explain_rerun("an earlier step left a socket, which cannot be compared");
        return Ok(None);
    }
    let (mut first_reason, commands) = (None, job.state.commands());
    for (name, execution, source) in candidates {
        build.services.check_cancelled()?;
        let verdict = match source {
            _ if name.follows.is_some_and(|earlier| earlier != commands) => Ok(Verdict::Run(TIED.into())),
            Source::Store(trace) => trial.local(trace.clone()),
            Source::Shared(trace) => trial.shared(execution, trace),
        };
        match verdict {
            Ok(Verdict::Reuse { trace, after, reason }) => {
                let mut execution = new_execution(keys, trace.execution.costs())?;
                execution.trace = trace.execution.trace;
                build.recorder.keep(key, *trace)?;
                job.explain_reuse(&reason);
                return build.cache.save_execution(keys, &before, &after, execution).map(Some);
            }
            Ok(Verdict::Run(reason)) => drop(first_reason.get_or_insert(reason)),
            Err(error) => tracing::debug!(%error, "a trace cannot be used"),
        }
    }
    job.explain_rerun(first_reason.as_deref().unwrap_or("the record of its last run cannot be read"));
    Ok(None)
}

struct Trial<'a> {
    job: &'a Job<'a>,
    reading: &'a Reading<'a>,
    start: Snapshot,
    reader: Reader<'a>,
}

impl Trial<'_> {
    fn local(&self, trace: Trace) -> Result<Verdict> {
        if trace.binds != self.reading.binds {
            let files = (self.reading.changes_since)(&trace.shown)?.map(|files| format!(": {files}"));
            return Ok(Verdict::Run(format!("{MOUNTS_CHANGED}{}", files.unwrap_or_default())));
        }
        let (store, parent) = (&self.job.build.services.store, self.start.tree());
        let (observations, before, made) = trace.open(store)?;
        if let Some(reason) = broken_observation(&observations, (before.tree(), parent), &self.reader)? {
            return Ok(Verdict::Run(reason));
        }
        let after = match made.id() == before.id() {
            true => self.start.clone(),
            false => {
                let tree = observations.replay(before.tree(), made.tree(), parent)?;
                store.snapshots().graft(&self.start, &made, &tree)?
            }
        };
        let reason = match count_changed(Some(before.tree().root()), Some(parent.root()))? {
            0 => "no file has changed".into(),
            1 => "the only changed file was not read".into(),
            count => format!("none of the {} changed files was read", Count(count)),
        };
        Ok(Verdict::Reuse { trace: trace.into(), after, reason })
    }

    /// A shared cache tells only of the files that were read, so the others cannot be counted.
    fn shared(&self, execution: &Execution, shared: &SharedTrace) -> Result<Verdict> {
        if shared.binds != self.reading.binds {
            return Ok(Verdict::Run(MOUNTS_CHANGED.into()));
        }
        let (services, start) = (self.job.build.services, &self.start);
        let (store, (observations, excerpt)) = (&services.store, shared.fetch_observations(services)?);
        if let Some(reason) = broken_observation(&observations, (&excerpt, start.tree()), &self.reader)? {
            return Ok(Verdict::Run(reason));
        }
        let moved = match observations.has_moves() {
            true => store.snapshots().graft(start, start, &observations.moved(start.tree())?)?,
            false => start.clone(),
        };
        let unpacker = store.unpacker().for_purpose(self.job.fate.purpose());
        let after = unpacker
            .restoring(&[&shared.changes], |mut layers| layers.restore(&moved, &shared.changes))??;
        let snapshots = Snapshots { before: start.id(), after: after.id() };
        let trace = Trace::new(store, execution.clone(), shared.binds.clone(), &observations, snapshots)?;
        Ok(Verdict::Reuse { trace: trace.into(), after, reason: "none of the changed files was read".into() })
    }
}
