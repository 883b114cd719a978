//! RUN: its key, what its mounts show, and the call of the executor.

mod bind;
mod cache_mount;
mod process;

use std::sync::Arc;

use overply_image::Digest;
use overply_plan::RunOp;
use overply_store::Snapshot;
use overply_tree::Costs;

use self::bind::{Bind, Stored};
use crate::job::Job;
use crate::records::{PreviousRun, StepResult};
use crate::{Console, Ran, Result, owner, workdir};

pub(crate) fn perform(job: &Job<'_>, op: &RunOp) -> Result<Arc<StepResult>> {
    process::check_secrets(job, op)?;
    let (cache, binds) = (&job.build.cache, Bind::all(job, op));
    let (mut keys, mut peculiar_keys) = (Vec::new(), Vec::new());
    for name in [Bind::name_by_origin, Bind::name_by_contents] {
        let inputs = binds.iter().map(name).collect::<Result<Vec<_>>>()?;
        let key = job.key.reading(&inputs);
        if keys.contains(&key) {
            continue;
        }
        keys.push(key);
        peculiar_keys.extend(job.build.executor.takes_over_the_root().then(|| job.key.peculiar(&inputs)));
        for keys in [&keys, &peculiar_keys] {
            if let Some(found) = cache.find(&job.key, keys)? {
                return Ok(found);
            }
        }
    }
    job.explain_miss(|| {
        let seen = cache.previous_run(&job.key)?.map(|previous| previous.seen).unwrap_or_default();
        binds.iter().zip(seen).find_map(|(bind, last)| bind.changes_since(last).transpose()).transpose()
    })?;
    let before = job.parent()?;
    let shown = binds.iter().map(Bind::stored).collect::<Result<Vec<_>>>()?;
    let ran = execute(job, op, &before, &shown)?;
    if !binds.is_empty() {
        let seen = shown.iter().map(|shown| shown.snapshot.id()).collect();
        cache.save_previous_run(&job.key, &PreviousRun { seen, whole: None })?;
    }
    cache.save(
        if ran.is_peculiar { &peculiar_keys } else { &keys },
        &before,
        &ran.snapshot,
        Costs::of(&ran.effects),
    )
}

/// What the step's first key says that it reads.
pub(crate) fn inputs(job: &Job<'_>, op: &RunOp) -> Result<Vec<Digest>> {
    process::check_secrets(job, op)?;
    Bind::all(job, op).iter().map(Bind::name_by_origin).collect()
}

fn execute(job: &Job<'_>, op: &RunOp, before: &Snapshot, shown: &[Stored]) -> Result<Ran> {
    let (build, services) = (job.build, job.build.services);
    let credentials = process::credentials(job, op)?;
    let (process, _caches) = process::prepare(job, op, shown, &credentials)?;
    let mut start = before.clone();
    if !process.mounts.iter().any(|mount| mount.target == op.cwd) {
        let owner = || owner::of_command(job, &op.user, before.tree()).map(Some);
        start = workdir::create(job, before, &op.cwd, owner)?.snapshot;
    }
    let mut console = Console::new(services, &job.task, build.options, job.step.span);
    let result = build.executor.run(&services.store, &start, &process, &mut console, &services.cancel);
    console.flush();
    result
}
