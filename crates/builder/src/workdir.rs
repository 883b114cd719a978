//! Working directories: WORKDIR makes them, and so does a RUN that finds its own missing.

use std::sync::Arc;

use overply_store::{Snapshot, Written};
use overply_tree::{Costs, TreePath};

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
    let before = job.parent()?;
    let owner = || (!user.is_empty()).then(|| owner::resolve(job, user, before.tree())).transpose();
    let written = create(job, &before, path, owner)?;
    let costs = Costs { added: copy::added_by(&written, before.tree())?, ..Costs::default() };
    cache.save(&keys, &before, &written.snapshot, costs)
}

/// `before` with the directory `path`. `owner` is asked only if that is missing.
pub(crate) fn create(
    job: &Job<'_>,
    before: &Snapshot,
    path: &str,
    owner: impl FnOnce() -> Result<Option<(u32, u32)>>,
) -> Result<Written> {
    let (services, mut tree) = (job.build.services, before.tree().clone());
    let path = tree.resolve(&TreePath::new(path))?;
    let owner = if tree.get(&path)?.is_some() { None } else { owner()? };
    tree.make_directories(&path, &copy::new_directory(&tree, &path, owner, 0o755)?)?;
    Ok(services.store.snapshots().write(before, &tree, &Reader::new(services), false)?)
}
