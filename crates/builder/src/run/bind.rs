//! The files that a bind mount shows, or that a cache mount starts with: their part in the cache key, and
//! a snapshot to take them from.
//!
//! A context is never mounted as it is. Its files are copied into the store, as COPY would copy them,
//! so the command sees the ignore rules applied and cannot change the user's files.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use overply_dockerfile::Ignore;
use overply_image::Digest;
use overply_plan::{Input, Mount, RunOp};
use overply_store::{Snapshot, SnapshotId};
use overply_tree::{Costs, Directory, Entry, Meta, Node, Tree, TreePath};
use serde_json::json;

use crate::Result;
use crate::cache::{Recipe, changed_files};
use crate::copy::{self, Destination, Item, Selector};
use crate::reader::Reader;
use crate::sources::Files;
use crate::state::State;
use crate::step::Job;

/// Where the copy of a context's files lies in its snapshot.
const COPY: &str = "mounted";

pub(super) struct Bind<'a> {
    job: &'a Job<'a>,
    files: Files,
    source: TreePath,
    selected: OnceCell<(Item, Reader<'a>)>,
    digest: Cell<Option<Digest>>,
}

pub(super) struct Stored {
    pub snapshot: Snapshot,
    /// It leads through no symlink.
    pub path: TreePath,
}

/// The tree that a mount takes files from, and their path in it.
pub(super) fn origin(mount: &Mount) -> Option<(Input, &str)> {
    match mount {
        Mount::Bind(bind) => Some((bind.from, &bind.source)),
        Mount::Cache(cache) => Some((cache.from?, &cache.source)),
        _ => None,
    }
}

impl<'a> Bind<'a> {
    /// One for each mount that has an [`origin`], in order.
    pub fn all(job: &'a Job<'a>, op: &RunOp) -> Vec<Self> {
        let bind = |(input, source): (Input, &str)| Self {
            job,
            files: job.input(input),
            source: TreePath::new(source),
            selected: OnceCell::new(),
            digest: Cell::new(None),
        };
        op.mounts.iter().filter_map(origin).map(bind).collect()
    }

    pub fn name_by_origin(&self) -> Result<Digest> {
        self.files.id().map_or_else(|| self.name_by_contents(), Ok)
    }

    pub fn name_by_contents(&self) -> Result<Digest> {
        let (item, reader) = self.selected()?;
        let digest =
            self.digest.get().map_or_else(|| copy::digest(std::slice::from_ref(item), reader), Ok)?;
        self.digest.set(Some(digest));
        Ok(digest)
    }

    /// `last` is the snapshot that [`Bind::stored`] gave in an earlier build.
    pub fn changes_since(&self, last: Option<SnapshotId>) -> Result<Option<String>> {
        let (last, (item, reader)) = (self.job.build.builder.store.snapshots().open(last)?, self.selected()?);
        let path =
            if self.files.id().is_some() { last.tree().resolve(&self.source)? } else { TreePath::new(COPY) };
        let (old, new) = (last.tree().get(&path)?, item.node.contents.get(COPY.as_bytes())?);
        changed_files(&self.source, old.map(|node| &**node), new.map(|node| &**node), reader)
    }

    pub fn stored(&self) -> Result<Stored> {
        self.selected()?;
        Ok(match self.files.snapshot(self.job.build.builder)? {
            Some(snapshot) => Stored { path: snapshot.tree().resolve(&self.source)?, snapshot },
            None => Stored { snapshot: self.copy_into_store()?, path: TreePath::new(COPY) },
        })
    }

    /// A directory with the mounted file or directory in it, whose own metadata shows too.
    fn selected(&self) -> Result<&(Item, Reader<'a>)> {
        if let Some(selected) = self.selected.get() {
            return Ok(selected);
        }
        let (tree, reader) = self.job.task.aside(|| self.files.open(self.job.build.builder))?;
        let selector = Selector { files: &self.files, tree: &tree, excludes: &Ignore::default() };
        let mounted = Node { name: COPY.as_bytes().into(), ..(**selector.follow(&self.source)?).clone() };
        let contents = Directory::new(vec![Arc::new(mounted)]);
        let node = Node { contents, ..Node::new(b"", Entry::directory(Meta::default())) };
        Ok(self.selected.get_or_init(|| (Item::new(node), reader)))
    }

    fn copy_into_store(&self) -> Result<Snapshot> {
        let (build, (item, reader)) = (self.job.build, self.selected()?);
        let definition = json!({"bind": [build.options.project, self.source.to_string()]});
        let recipe = Recipe::new(State::default().id(), definition, self.job.recipe.may_reuse);
        // Times decide nothing about whether a step runs, but one that does must see today's, as `make` needs.
        let mut times = Vec::new();
        add_times(&item.node, &mut times)?;
        let times = Digest::of(&times);
        if let Some(found) = build.cache.find(&recipe, &[recipe.key(&[self.name_by_contents()?, times])])? {
            return State { base: None, steps: vec![found] }.snapshot(build.builder);
        }
        let (before, mut target) = (Snapshot::default(), Tree::default());
        let destination = Destination {
            path: TreePath::root(),
            is_directory: true,
            owner: None,
            chmod: None,
            link_scope: recipe.id,
        };
        destination.place(&mut target, item, 0)?;
        let earlier = build.cache.lineage(&recipe)?.filter(|_| recipe.may_reuse);
        let items = std::slice::from_ref(item);
        let copied = copy::write(build.builder.store, &before, target, items, earlier.as_ref(), reader)?;
        if !reader.learn_from(&copied.written) {
            self.digest.set(None);
        }
        build.cache.save_lineage(&recipe, &copied.lineage)?;
        let keys = [recipe.key(&[self.name_by_contents()?, times])];
        build.cache.save(&keys, &before, &copied.written.snapshot, Costs::default())?;
        Ok(copied.written.snapshot)
    }
}

fn add_times(node: &Node, times: &mut Vec<u8>) -> Result<()> {
    times.extend(node.entry.meta.mtime.seconds.to_le_bytes());
    times.extend(node.entry.meta.mtime.nanos.to_le_bytes());
    node.contents.children()?.iter().try_for_each(|child| add_times(child, times))
}
