//! COPY and ADD. They mount nothing: the new tree is worked out first, and then its files are written.

mod digest;
mod place;
mod select;
mod write;

use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_dockerfile::Ignore;
use overply_image::Digest;
use overply_plan::{CopyOp, CopySource};
use overply_store::{Snapshot, StagingFile};
use overply_tree::{Costs, Entry, Kind, Meta, Node, Timestamp, Tree, TreePath};

pub(crate) use self::digest::digest;
pub(crate) use self::place::{Destination, new_directory};
pub(crate) use self::select::{Item, Selector};
pub(crate) use self::write::{added_by, write};
use crate::cache::changed_files;
use crate::reader::Reader;
use crate::sources::{DOWNLOAD, Fetched, Files};
use crate::state::StepResult;
use crate::step::Job;
use crate::{Result, owner};

/// How often a context is listed before a file that keeps vanishing or shrinking fails the build.
const ATTEMPTS: usize = 3;

pub(crate) fn perform(job: &Job<'_>, op: &CopyOp) -> Result<Arc<StepResult>> {
    let (builder, files) = (job.build.builder, job.input(op.from));
    let fetch = |source: &CopySource| match source {
        CopySource::Url { url, checksum, .. } => Some(Fetched::url(builder, url, checksum.as_deref())),
        CopySource::Git(url) => Some(Fetched::git(builder, url)),
        _ => None,
    };
    let fetched = job.task.aside(|| op.sources.iter().filter_map(fetch).collect::<Result<Vec<_>>>())?;
    let ids: Option<Vec<Digest>> =
        fetched.iter().map(|fetched| Some(fetched.id)).chain([files.id()]).collect();
    let keys: Vec<Digest> = ids.map(|ids| job.recipe.key(&ids)).into_iter().collect();
    if let Some(found) = job.build.cache.find(&job.recipe, &keys)? {
        return Ok(found);
    }
    let mut attempts = 1..ATTEMPTS;
    loop {
        let (tree, reader) = job.task.aside(|| files.open(builder))?;
        let copy = Copy { job, op, reader: &reader };
        match copy.select(&files, &tree, &fetched).and_then(|(items, _spool)| copy.copy(&items, keys.clone()))
        {
            Err(_) if reader.context_changed() && attempts.next().is_some() => files.close()?,
            result => return result,
        }
    }
}

struct Copy<'a> {
    job: &'a Job<'a>,
    op: &'a CopyOp,
    reader: &'a Reader<'a>,
}

impl Copy<'_> {
    /// Heredocs are in the spool that this gives.
    fn select(
        &self,
        files: &Files,
        tree: &Tree,
        fetched: &[Fetched],
    ) -> Result<(Vec<Item>, Option<StagingFile>)> {
        let builder = self.job.build.builder;
        let excludes = Ignore::from_patterns(&self.op.excludes)?;
        let selector = Selector { files, tree, excludes: &excludes };
        let (mut items, mut spool, mut fetched) = (Vec::new(), None, fetched.iter());
        let mut next_fetched = || match fetched.next() {
            Some(fetched) => self.job.task.aside(|| fetched.snapshot(builder)),
            None => Ok(Snapshot::default()),
        };
        for source in &self.op.sources {
            let (selected, unpack) = match source {
                CopySource::Path { path, parents_from: None, unpack } => (selector.select(path)?, *unpack),
                CopySource::Path { path, parents_from: Some(root), .. } => {
                    (selector.select_with_parents(root, path)?, false)
                }
                CopySource::Git(_) => {
                    (Selector { tree: next_fetched()?.tree(), ..selector }.select("/")?, false)
                }
                CopySource::Url { name, unpack, .. } => {
                    let snapshot = next_fetched()?;
                    let file = snapshot.tree().get(&TreePath::new(DOWNLOAD))?;
                    let named = file.map(|file| Item::new(Node::new(name.as_bytes(), file.entry.clone())));
                    (named.into_iter().collect(), *unpack)
                }
                CopySource::Heredoc { name, content } => {
                    let spool = match &mut spool {
                        Some(spool) => spool,
                        None => spool.insert(StagingFile::new(builder.store.snapshots())?),
                    };
                    let data =
                        spool.add(content.len() as u64, &mut content.as_bytes()).or_cannot("store", name)?;
                    let meta = Meta { mtime: Timestamp::now(), ..Meta::with_mode(0o644) };
                    (vec![Item::new(Node::new(name.as_bytes(), Entry::new(meta, Kind::File(data))))], false)
                }
            };
            items.extend(selected.into_iter().map(|item| Item { unpack, ..item }));
        }
        Ok((items, spool))
    }

    fn copy(&self, items: &[Item], mut keys: Vec<Digest>) -> Result<Arc<StepResult>> {
        let Self { job, reader, .. } = *self;
        let (cache, store, recipe) = (&job.build.cache, job.build.builder.store, &job.recipe);
        let earlier = cache.lineage(recipe)?.filter(|_| recipe.may_reuse);
        // Where the cache cannot have the step, files are read only once: they are hashed as they are copied.
        let might_be_cached = earlier.is_some() || (recipe.may_reuse && !cache.shared.is_empty());
        let contents =
            if might_be_cached { Some(digest(items, reader)?) } else { digest::known_digest(items, reader)? };
        if let Some(contents) = contents
            && let Some(found) = cache.find(recipe, &[&keys[..], &[recipe.key(&[contents])]].concat())?
        {
            return Ok(found);
        }
        let before = job.parent()?;
        let (target, archives) = self.place(items, before.tree())?;
        job.explain_miss(|| {
            let Some(&last) = earlier.as_ref().and_then(|lineage| lineage.seen.first()) else {
                return Ok(None);
            };
            changed_files(
                &TreePath::root(),
                Some(store.snapshots().open(last)?.tree().root()),
                Some(target.root()),
                reader,
            )
        })?;
        let copied = write(store, &before, target, items, earlier.as_ref(), reader)?;
        if let Some(context) = reader.context().filter(|_| copied.is_delta) {
            job.build.originals.add(context, items)?;
        }
        // The key is that of the bytes that were copied, even if a file changed on the way.
        let as_thought = reader.learn_from(&copied.written) && archives.is_empty();
        let contents = contents.filter(|_| as_thought).map_or_else(|| digest(items, reader), Ok)?;
        keys.push(recipe.key(&[contents]));
        cache.save_lineage(recipe, &copied.lineage)?;
        cache.save(
            &keys,
            &before,
            &copied.written.snapshot,
            Costs { added: copied.added, ..Costs::default() },
        )
    }

    /// The files of extracted archives are in the spools that this gives.
    fn place(&self, items: &[Item], before: &Tree) -> Result<(Tree, Vec<StagingFile>)> {
        let Self { job, op, reader } = *self;
        let destination = Destination {
            path: TreePath::new(&op.dest),
            is_directory: op.dest_is_dir,
            owner: op.chown.as_ref().map(|spec| owner::resolve(job, spec, before)).transpose()?,
            chmod: op.chmod.as_ref(),
            link_scope: job.recipe.id,
        };
        let (mut tree, mut spools) = (if op.link { Tree::default() } else { before.clone() }, Vec::new());
        for (number, item) in items.iter().enumerate() {
            match destination.unpack(&mut tree, item, reader, job.build.builder.store)? {
                Some(spool) => spools.push(spool),
                None => destination.place(&mut tree, item, number)?,
            }
        }
        if op.link {
            let layer = overply_tree::diff(&Tree::default(), &tree)?;
            tree = before.clone();
            tree.apply(&layer)?;
        }
        Ok((tree, spools))
    }
}
