//! COPY and ADD: select the files, hash them, look their key up, and only then write a snapshot.
//!
//! The new tree is worked out before any of its files is written. No step's root is mounted for that.

mod digest;
mod place;
mod select;
mod selection;
mod write;

use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_dockerfile::Ignore;
use overply_image::Digest;
use overply_plan::{CopyOp, CopySource};
use overply_store::{Snapshot, StagingFile};
use overply_tree::{Costs, Entry, Kind, Meta, Node, Timestamp, Tree, TreePath};

pub(crate) use self::place::{Destination, new_directory};
pub(crate) use self::select::{Item, Selector};
pub(crate) use self::selection::Selection;
pub(crate) use self::write::write;
use crate::cache::changed_files;
use crate::job::Job;
use crate::records::{PreviousRun, StepResult};
use crate::sources::{DOWNLOAD, Fetched, Files};
use crate::{Result, owner};

pub(crate) fn perform(job: &Job<'_>, op: &CopyOp) -> Result<Arc<StepResult>> {
    let (cache, files, fetched) = (&job.build.cache, job.input(op.from), fetch(job, op)?);
    let by_origin = origins(&files, &fetched).map(|origins| job.key.reading(&origins));
    if let Some(found) = cache.find(&job.key, by_origin.as_slice())? {
        return Ok(found);
    }
    let keys = |contents| by_origin.into_iter().chain([job.key.reading(&[contents])]).collect::<Vec<_>>();

    let (selection, _heredocs) = select(job, op, &files, &fetched)?;
    let previous = cache.previous_run(&job.key)?.filter(|_| job.key.may_reuse);
    // Where the cache cannot have the step, files are read only once: they are hashed as they are written.
    let might_be_cached = previous.is_some() || (job.key.may_reuse && !cache.shared.is_empty());
    let contents = if might_be_cached { Some(selection.digest()?) } else { selection.known_digest()? };
    if let Some(found) = cache.find(&job.key, &contents.map(keys).unwrap_or_default())? {
        return Ok(found);
    }
    let (edit, all_keys) = (|before: &_| place(job, op, &selection, before), || selection.digest().map(keys));
    if let Some(alone) = job.execute_alone(&selection.reader, edit, all_keys)? {
        return Ok(alone);
    }
    let before = job.parent()?;
    let (after, costs) = snapshot(job, op, &selection, &before, previous.as_ref())?;
    cache.save(&keys(selection.digest()?), &before, &after, costs)
}

/// What the step's first key says that it reads.
pub(crate) fn inputs(job: &Job<'_>, op: &CopyOp) -> Result<Vec<Digest>> {
    let (files, fetched) = (job.input(op.from), fetch(job, op)?);
    origins(&files, &fetched).map_or_else(|| Ok(vec![select(job, op, &files, &fetched)?.0.digest()?]), Ok)
}

fn fetch(job: &Job<'_>, op: &CopyOp) -> Result<Vec<Fetched>> {
    let fetch = |source: &CopySource| match source {
        CopySource::Url { url, checksum, .. } => {
            Some(Fetched::url(job.build.services, url, checksum.as_deref()))
        }
        CopySource::Git(url) => Some(Fetched::git(job.build.services, url)),
        _ => None,
    };
    job.task.aside(|| op.sources.iter().filter_map(fetch).collect())
}

fn origins(files: &Files, fetched: &[Fetched]) -> Option<Vec<Digest>> {
    fetched.iter().map(|fetched| Some(fetched.id)).chain([files.id()]).collect()
}

/// Heredocs are in the staging file that this gives.
fn select<'a>(
    job: &Job<'a>,
    op: &CopyOp,
    files: &Files,
    fetched: &[Fetched],
) -> Result<(Selection<'a>, Option<StagingFile>)> {
    let (services, (tree, reader)) = (job.build.services, job.open(files)?);
    let excludes = Ignore::from_patterns(&op.excludes)?;
    let selector = Selector { files, tree: &tree, excludes: &excludes };
    let (mut items, mut staging, mut fetched) = (Vec::new(), None, fetched.iter());
    let mut next_fetched = || match fetched.next() {
        Some(fetched) => job.task.aside(|| fetched.snapshot(services)),
        None => Ok(Snapshot::default()),
    };
    for source in &op.sources {
        let (selected, unpack) = match source {
            CopySource::Path { path, parents_from: None, unpack } => (selector.select(path)?, *unpack),
            CopySource::Path { path, parents_from: Some(root), .. } => {
                (selector.select_with_parents(root, path)?, false)
            }
            CopySource::Git(_) => (Selector { tree: next_fetched()?.tree(), ..selector }.select("/")?, false),
            CopySource::Url { name, unpack, .. } => {
                let snapshot = next_fetched()?;
                let file = snapshot.tree().get(&TreePath::new(DOWNLOAD))?;
                let named = file.map(|file| Item::new(Node::new(name.as_bytes(), file.entry.clone())));
                (named.into_iter().collect(), *unpack)
            }
            CopySource::Heredoc { name, content } => {
                let staging = match &mut staging {
                    Some(staging) => staging,
                    None => staging.insert(StagingFile::new(services.store.snapshots())?),
                };
                let data =
                    staging.add(content.len() as u64, &mut content.as_bytes()).or_cannot("store", name)?;
                let meta = Meta { mtime: Timestamp::now(), ..Meta::with_mode(0o644) };
                (vec![Item::new(Node::new(name.as_bytes(), Entry::new(meta, Kind::File(data))))], false)
            }
        };
        items.extend(selected.into_iter().map(|item| Item { unpack, ..item }));
    }
    Ok((Selection::new(items, op.chmod.clone(), reader), staging))
}

fn snapshot(
    job: &Job<'_>,
    op: &CopyOp,
    selection: &Selection<'_>,
    before: &Snapshot,
    previous: Option<&PreviousRun>,
) -> Result<(Snapshot, Costs)> {
    let (target, _archives) = place(job, op, selection, before.tree())?;
    job.explain_miss(|| {
        let Some(&last) = previous.and_then(|previous| previous.seen.first()) else { return Ok(None) };
        let last = job.build.services.store.snapshots().open(last)?;
        changed_files(&TreePath::root(), Some(last.tree().root()), Some(target.root()), &selection.reader)
    })?;
    let copied = write(job, &job.key, selection, before, target, previous)?;
    if let Some(context) = selection.reader.context().filter(|_| copied.is_delta) {
        job.build.originals.add(context, selection.items.iter().map(|item| &*item.node))?;
    }
    Ok((copied.snapshot, Costs { added: copied.added, ..Costs::default() }))
}

/// The files of extracted archives are in the staging files that this gives.
fn place(
    job: &Job<'_>,
    op: &CopyOp,
    selection: &Selection<'_>,
    before: &Tree,
) -> Result<(Tree, Vec<StagingFile>)> {
    let Selection { items, reader, .. } = selection;
    let destination = Destination {
        path: TreePath::new(&op.dest),
        is_directory: op.dest_is_dir,
        owner: op.chown.as_ref().map(|spec| owner::resolve(job, spec, before)).transpose()?,
        chmod: op.chmod.as_ref(),
        link_scope: job.key.id.0,
    };
    let (mut tree, mut staged) = (if op.link { Tree::default() } else { before.clone() }, Vec::new());
    for (number, item) in items.iter().enumerate() {
        match destination.unpack(&mut tree, item, reader, &job.build.services.store)? {
            Some(staging) => staged.push(staging),
            None => destination.place(&mut tree, item, number)?,
        }
    }
    if op.link {
        let layer = overply_tree::diff(&Tree::default(), &tree)?;
        tree = before.clone();
        tree.apply(&layer)?;
    }
    for ignored in &job.build.options.ignored {
        let (ignored, mut changes) =
            (tree.resolve(&TreePath::new(ignored))?, overply_tree::diff(before, &tree)?);
        changes.retain(|change| !change.path().starts_with(&ignored));
        tree = before.clone();
        tree.apply(&changes)?;
    }
    Ok((tree, staged))
}
