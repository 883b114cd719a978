//! RUN: a command in a container, on a writable layer that becomes the next snapshot.

mod bind;
mod cache_mount;
mod log;
mod mounts;
mod secrets;
mod ssh;

use std::io::IsTerminal;
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_image::Digest;
use overply_plan::{Network, RunOp};
use overply_runtime::{Cancel, Runtime, Spec, Stdio};
use overply_store::{Durability, Snapshot};
use overply_tree::Costs;

use self::bind::Bind;
pub(crate) use self::cache_mount::CacheMounts;
use self::log::Log;
use self::mounts::Mounts;
use crate::cache::Lineage;
use crate::state::StepResult;
use crate::step::Job;
use crate::{BuildError, Event, Result, owner, workdir};

/// BuildKit's, because some programs write the name into what they build.
const HOSTNAME: &str = "buildkitsandbox";

pub(crate) fn perform(job: &Job<'_>, op: &RunOp) -> Result<Arc<StepResult>> {
    let (cache, recipe) = (&job.build.cache, &job.recipe);
    let binds = Bind::all(job, op);
    let mut keys: Vec<Digest> = Vec::new();
    for name in [Bind::name_by_origin, Bind::name_by_contents] {
        let key = recipe.key(&binds.iter().map(name).collect::<Result<Vec<_>>>()?);
        if !keys.contains(&key) {
            keys.push(key);
            if let Some(found) = cache.find(recipe, &keys)? {
                return Ok(found);
            }
        }
    }
    job.explain_miss(|| {
        let seen = cache.lineage(recipe)?.map(|lineage| lineage.seen).unwrap_or_default();
        binds.iter().zip(seen).find_map(|(bind, last)| bind.changes_since(last).transpose()).transpose()
    })?;
    let before = job.parent()?;
    let shown = binds.iter().map(Bind::stored).collect::<Result<Vec<_>>>()?;
    let (after, costs) = execute(job, op, &before, &shown)?;
    if !binds.is_empty() {
        let seen = shown.iter().map(|shown| shown.snapshot.id()).collect();
        cache.save_lineage(recipe, &Lineage { seen, whole: None })?;
        // A file may have changed between being hashed and being shown.
        keys = vec![recipe.key(&binds.iter().map(Bind::name_by_origin).collect::<Result<Vec<_>>>()?)];
        keys.push(recipe.key(&binds.iter().map(Bind::name_by_contents).collect::<Result<Vec<_>>>()?));
        keys.dedup();
    }
    cache.save(&keys, &before, &after, costs)
}

fn execute(
    job: &Job<'_>,
    op: &RunOp,
    before: &Snapshot,
    shown: &[bind::Stored],
) -> Result<(Snapshot, Costs)> {
    let (builder, options) = (job.build.builder, job.build.options);
    let scratch = builder.store.scratch()?;
    let scratch = tempfile::tempdir_in(&scratch).or_cannot("create a directory in", scratch.display())?;
    let mounts = Mounts::prepare(job, op, shown, scratch.path())?;
    let mut start = before.clone();
    if !mounts.has_target(&op.cwd) {
        let owner = || owner::of_command(job, &op.user, before.tree()).map(Some);
        start = workdir::create(job, before, &op.cwd, owner)?.snapshot;
    }
    let layer = builder.store.writables().create(&start)?;
    let mounted = layer.mount(Durability::Volatile)?;
    let spec = Spec {
        env: [&op.proxy_env[..], &op.env, &mounts.secret_variables].concat(),
        cwd: op.cwd.clone().into(),
        user: op.user.clone(),
        hostname: HOSTNAME.into(),
        network: match op.network {
            Network::None => overply_runtime::Network::None,
            Network::Default | Network::Host => overply_runtime::Network::Host,
        },
        extra_hosts: options.extra_hosts.clone(),
        mounts: mounts.list.clone(),
        ..Spec::new(mounted.root(), scratch.path(), op.argv.clone())
    };
    let mut log = Log::new(&job.task, options.secrets.values());
    let mut capture = |stream, bytes: &[u8]| log.write(stream, bytes);
    let exit = Runtime::default().run(&spec, Stdio::Capture(&mut capture), &builder.cancel);
    let last_output = log.finish();
    if !mounted.is_alive() {
        return Err(BuildError::FilesystemLost);
    }
    let exit = exit?;
    if !exit.success() {
        if options.debug_shell && !builder.cancel.is_cancelled() {
            open_shell(job, spec);
        }
        // A filesystem that failed is the cause of whatever the command then did.
        mounted.unmount()?;
        return Err(BuildError::Exit { code: exit.code(), last_output });
    }
    mounts.release()?;
    let (after, effects) = layer.seal(mounted)?;
    Ok((after, Costs::of(&effects)))
}

/// The shell sees the files as the command left them, with its variables and its mounts.
fn open_shell(job: &Job<'_>, spec: Spec) {
    let builder = job.build.builder;
    builder.cancel.cancel();
    builder.reporter.emit(Event::ShellOpened);
    let stdio = match std::io::stdin().is_terminal() {
        true => Stdio::Terminal { stdin: true },
        false => Stdio::Inherit { stdin: true },
    };
    let ended =
        Runtime::default().run(&Spec { argv: vec!["/bin/sh".into()], ..spec }, stdio, &Cancel::default());
    if let Err(error) = ended {
        job.warn(&format!("there is no shell to debug with: {error}"));
    }
}
