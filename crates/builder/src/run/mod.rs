//! RUN: its key, what its mounts show, and the call of the executor.

mod bind;
mod cache_mount;
mod process;

use std::sync::Arc;

use overply_image::Digest;
use overply_plan::{Mount, RunOp};
use overply_store::Snapshot;
use overply_tree::Costs;

use self::bind::{Bind, Stored};
use crate::cache::new_execution;
use crate::job::Job;
use crate::records::{PreviousRun, StepResult};
use crate::reuse::{self, Reading};
use crate::{Console, Ran, Result, owner, workdir};

pub(crate) fn perform(job: &Job<'_>, op: &RunOp) -> Result<Arc<StepResult>> {
    process::check_secrets(job, op)?;
    let (cache, binds) = (&job.build.cache, Bind::all(job, op));
    let (mut keys, mut peculiar_keys, mut reused_keys) = (Vec::new(), Vec::new(), Vec::new());
    let may_replay = job.build.options.reuse_steps && job.key.may_reuse;
    for name in [Bind::name_by_origin, Bind::name_by_contents] {
        let inputs = binds.iter().map(name).collect::<Result<Vec<_>>>()?;
        let key = job.key.reading(&inputs);
        if keys.contains(&key) {
            continue;
        }
        keys.push(key);
        let executor = &job.build.executor;
        peculiar_keys
            .extend(executor.takes_over_the_root().then(|| job.key.peculiar(&inputs, executor.volumes())));
        reused_keys.extend(may_replay.then(|| job.key.reused(&inputs)));
        for keys in [&keys, &peculiar_keys, &reused_keys] {
            if let Some(found) = cache.find(&job.key, keys)? {
                return Ok(found);
            }
        }
    }
    let changes_since = |seen: &[_]| {
        binds.iter().zip(seen).find_map(|(bind, last)| bind.changes_since(*last).transpose()).transpose()
    };
    let contents = binds.iter().map(Bind::name_by_contents).collect::<Result<Vec<_>>>()?;
    if may_replay && job.build.recorder.is_on()? {
        let reading = Reading { binds: &contents, changes_since: &changes_since };
        if let Some(reused) = reuse::replay(job, &reading, &reused_keys, |before| with_cwd(job, op, before))?
        {
            return Ok(reused);
        }
    }
    job.explain_miss(|| {
        changes_since(&cache.previous_run(&job.key)?.map(|last| last.seen).unwrap_or_default())
    })?;
    let before = job.parent()?;
    let shown = binds.iter().map(Bind::stored).collect::<Result<Vec<_>>>()?;
    let start = with_cwd(job, op, &before)?;
    let ran = execute(job, op, &start, &shown)?;
    let seen = Vec::from_iter(shown.iter().map(|shown| shown.snapshot.id()));
    if !binds.is_empty() {
        cache.save_previous_run(&job.key, &PreviousRun { seen: seen.clone(), whole: None })?;
    }
    let keys = if ran.is_peculiar { &peculiar_keys } else { &keys };
    let mut execution = new_execution(keys, Costs::of(&ran.effects))?;
    execution.is_command = true;
    job.build.recorder.record(&job.key, (job.state, op), &mut execution, (&start, &ran), (contents, seen))?;
    cache.save_execution(keys, &before, &ran.snapshot, execution)
}

/// `before` with the command's working directory, unless a mount gives that.
fn with_cwd(job: &Job<'_>, op: &RunOp, before: &Snapshot) -> Result<Snapshot> {
    let is_cwd = |mount: &Mount| match mount {
        Mount::Bind(bind) => bind.target == op.cwd,
        Mount::Cache(cache) => cache.target == op.cwd,
        Mount::Tmpfs(tmpfs) => tmpfs.target == op.cwd,
        Mount::Secret(_) | Mount::Ssh(_) => false,
    };
    if op.mounts.iter().any(is_cwd) {
        return Ok(before.clone());
    }
    let owner = || owner::of_command(job, &op.user, before.tree()).map(Some);
    Ok(workdir::create(job, before, &op.cwd, owner)?.snapshot)
}

/// What the step's first key says that it reads.
pub(crate) fn inputs(job: &Job<'_>, op: &RunOp) -> Result<Vec<Digest>> {
    process::check_secrets(job, op)?;
    Bind::all(job, op).iter().map(Bind::name_by_origin).collect()
}

fn execute(job: &Job<'_>, op: &RunOp, start: &Snapshot, shown: &[Stored]) -> Result<Ran> {
    let (build, services) = (job.build, job.build.services);
    let credentials = process::credentials(job, op)?;
    let (process, _caches) = process::prepare(job, op, shown, &credentials)?;
    let mut console = Console::new(services, &job.task, build.options, job.step.span);
    let result = build.executor.run(&services.store, start, &process, &mut console, &services.cancel);
    console.flush();
    result
}
