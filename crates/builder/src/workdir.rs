//! Working directories: WORKDIR makes them, and so does a RUN that finds its own missing.

use std::sync::Arc;

use overply_store::{Snapshot, Written};
use overply_tree::{Costs, Tree, TreePath};

use crate::job::Job;
use crate::reader::Reader;
use crate::records::StepResult;
use crate::{Result, copy, owner};

pub(crate) fn perform(job: &Job<'_>, path: &str, user: &str) -> Result<Arc<StepResult>> {
    let (cache, keys) = (&job.build.cache, [job.key.reading(&[])]);
    if let Some(found) = cache.find(&job.key, &keys)? {
        return Ok(found);
    }
    job.explain_miss(|| Ok(None))?;
    let owner = |tree: &Tree| (!user.is_empty()).then(|| owner::resolve(job, user, tree)).transpose();
    let edit = |before: &Tree| Ok((with_directory(before, path, || owner(before))?, ()));
    if let Some(alone) = job.execute_alone(&Reader::new(job.build.services), edit, || Ok(keys.to_vec()))? {
        return Ok(alone);
    }
    let before = job.parent()?;
    let written = create(job, &before, path, || owner(before.tree()))?;
    let costs = Costs { added: written.added_to(before.tree())?, ..Costs::default() };
    cache.save(&keys, &before, &written.snapshot, costs)
}

/// `before` with the directory `path`. `owner` is asked only if that is missing.
pub(crate) fn create(
    job: &Job<'_>,
    before: &Snapshot,
    path: &str,
    owner: impl FnOnce() -> Result<Option<(u32, u32)>>,
) -> Result<Written> {
    let (services, tree) = (job.build.services, with_directory(before.tree(), path, owner)?);
    Ok(services.store.snapshots().write(before, &tree, &Reader::new(services), false)?)
}

fn with_directory(
    before: &Tree,
    path: &str,
    owner: impl FnOnce() -> Result<Option<(u32, u32)>>,
) -> Result<Tree> {
    let (path, mut tree) = (before.resolve(&TreePath::new(path))?, before.clone());
    let owner = if tree.get(&path)?.is_some() { None } else { owner()? };
    tree.make_directories(&path, &copy::new_directory(before, &path, owner, 0o755)?)?;
    Ok(tree)
}
