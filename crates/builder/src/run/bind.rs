//! The files that a bind mount shows, or that a cache mount starts with: their part in the cache key, and
//! a snapshot to take them from.
//!
//! A context is never mounted as it is. Its files are copied into the store, as COPY would copy them,
//! so the command sees the ignore rules applied and cannot change the user's files.

use std::cell::OnceCell;
use std::sync::Arc;

use overply_dockerfile::Ignore;
use overply_image::Digest;
use overply_plan::{Input, Mount, RunOp};
use overply_store::{Snapshot, SnapshotId};
use overply_tree::{Costs, Directory, Entry, Meta, Node, Tree, TreePath};

use crate::Result;
use crate::cache::changed_files;
use crate::copy::{self, Destination, Item, Selection, Selector};
use crate::job::Job;
use crate::key::{StepKey, define_bind};
use crate::sources::Files;
use crate::state::State;

/// Where the copy of a context's files lies in its snapshot.
const COPY: &str = "mounted";

pub(super) struct Bind<'a> {
    job: &'a Job<'a>,
    files: Files,
    source: TreePath,
    selected: OnceCell<Selection<'a>>,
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
        };
        op.mounts.iter().filter_map(origin).map(bind).collect()
    }

    pub fn name_by_origin(&self) -> Result<Digest> {
        self.files.id().map_or_else(|| self.name_by_contents(), Ok)
    }

    pub fn name_by_contents(&self) -> Result<Digest> {
        self.selected()?.digest()
    }

    /// `last` is the snapshot that [`Bind::stored`] gave in an earlier build.
    pub fn changes_since(&self, last: Option<SnapshotId>) -> Result<Option<String>> {
        let (last, Selection { items, reader, .. }) =
            (self.job.build.services.store.snapshots().open(last)?, self.selected()?);
        let path =
            if self.files.id().is_some() { last.tree().resolve(&self.source)? } else { TreePath::new(COPY) };
        let (old, new) = (last.tree().get(&path)?, items[0].node.contents.get(COPY.as_bytes())?);
        changed_files(&self.source, old.map(|node| &**node), new.map(|node| &**node), reader)
    }

    pub fn stored(&self) -> Result<Stored> {
        self.selected()?;
        Ok(match self.files.snapshot(self.job.build.services)? {
            Some(snapshot) => Stored { path: snapshot.tree().resolve(&self.source)?, snapshot },
            None => Stored { snapshot: self.copy_into_store()?, path: TreePath::new(COPY) },
        })
    }

    /// One item: a directory with the mounted file or directory in it, whose own metadata shows too.
    fn selected(&self) -> Result<&Selection<'a>> {
        if let Some(selected) = self.selected.get() {
            return Ok(selected);
        }
        let (tree, reader) = self.job.open(&self.files)?;
        let selector = Selector { files: &self.files, tree: &tree, excludes: &Ignore::default() };
        let mounted = Node { name: COPY.as_bytes().into(), ..(**selector.follow(&self.source)?).clone() };
        let contents = Directory::new(vec![Arc::new(mounted)]);
        let node = Node { contents, ..Node::new(b"", Entry::directory(Meta::default())) };
        Ok(self.selected.get_or_init(|| Selection::new(vec![Item::new(node)], None, reader)))
    }

    fn copy_into_store(&self) -> Result<Snapshot> {
        let (build, selection) = (self.job.build, self.selected()?);
        let definition = define_bind(&build.options.project, &self.source);
        let (key, item) =
            (StepKey::new(State::default().id(), definition, self.job.key.may_reuse), &selection.items[0]);
        // Times decide nothing about whether a step runs, but one that does must see today's, as `make` needs.
        let mut times = Vec::new();
        add_times(&item.node, &mut times)?;
        let keys = [key.reading(&[selection.digest()?, Digest::of(&times)])];
        if let Some(found) = build.cache.find(&key, &keys)? {
            return State { base: None, steps: vec![found] }.snapshot(build.services);
        }
        let (before, mut target) = (Snapshot::default(), Tree::default());
        Destination {
            is_directory: true,
            link_scope: key.id.0,
            path: TreePath::root(),
            owner: None,
            chmod: None,
        }
        .place(&mut target, item, 0)?;
        let previous = build.cache.previous_run(&key)?.filter(|_| key.may_reuse);
        let copied = copy::write(self.job, &key, selection, &before, target, previous.as_ref())?;
        build.cache.save(&keys, &before, &copied.snapshot, Costs::default())?;
        Ok(copied.snapshot)
    }
}

fn add_times(node: &Node, times: &mut Vec<u8>) -> Result<()> {
    times.extend(node.entry.meta.mtime.seconds.to_le_bytes());
    times.extend(node.entry.meta.mtime.nanos.to_le_bytes());
    node.contents.children()?.iter().try_for_each(|child| add_times(child, times))
}
