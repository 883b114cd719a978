//! Immutable filesystems, each stored as its difference from a parent.

use std::fmt;
use std::fs::File;

use overply_disk::OrDiskError;
use overply_tree::{Change, LayerId, Tree};
use serde::{Deserialize, Serialize};

use crate::content::INDEX;
use crate::data::Draft;
use crate::{Engine, Result, Store, StoreError};

/// Roughly what an inode and the unused end of a block take.
pub(crate) const BYTES_PER_ENTRY: u64 = 2560;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SnapshotId(pub(crate) u64);

impl SnapshotId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().filter(|id| i64::try_from(*id).is_ok()).map(Self)
    }

    pub fn layer(self) -> LayerId {
        LayerId(self.0)
    }
}

impl fmt::Display for SnapshotId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.layer().fmt(formatter)
    }
}

/// What a snapshot's `fs` directory holds, and so which engines can mount it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// An OverlayFS layer with whole files.
    Plain,
    /// An OverlayFS layer that may have redirects and metadata-only copies.
    Redirect,
    /// Data files that only the index makes sense of.
    Packed,
    /// Not sealed: a layer that its engine goes on writing.
    Writable(Engine),
}

impl Format {
    const ALL: [Self; 6] = [
        Self::Plain,
        Self::Redirect,
        Self::Packed,
        Self::Writable(Engine::Overlay),
        Self::Writable(Engine::Classic),
        Self::Writable(Engine::Fuse),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Redirect => "redirect",
            Self::Packed => "packed",
            Self::Writable(Engine::Overlay) => "writable-overlay",
            Self::Writable(Engine::Classic) => "writable-classic",
            Self::Writable(Engine::Fuse) => "writable-fuse",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|format| format.name() == name)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SnapshotRow {
    pub id: SnapshotId,
    /// The index and the contents may point into this snapshot and its ancestors.
    pub parent: Option<SnapshotId>,
    /// The next lower layer in a mount: the parent, or for a twin one of its ancestors.
    pub stacks_on: Option<SnapshotId>,
    pub format: Format,
    pub bytes: u64,
}

/// The default is the empty filesystem, which has no id.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    id: Option<SnapshotId>,
    tree: Tree,
}

impl Snapshot {
    pub fn id(&self) -> Option<SnapshotId> {
        self.id
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }
}

impl Store {
    /// `id` comes from a record that [`Store::get`] gave, or is an ancestor of one that does.
    pub fn snapshot(&self, id: Option<SnapshotId>) -> Result<Snapshot> {
        let Some(id) = id else { return Ok(Snapshot::default()) };
        self.0.leases.take(id.0)?;
        self.row(id)?;
        Ok(Snapshot {
            id: Some(id),
            tree: overply_tree::read_index(self.data()?.layers.clone(), id.layer())?,
        })
    }

    pub(crate) fn row(&self, id: SnapshotId) -> Result<SnapshotRow> {
        match self.0.publisher.pending_snapshot(id) {
            Some(row) => Ok(row),
            None => self.database().snapshot(id)?.ok_or(StoreError::MissingSnapshot(id)),
        }
    }

    /// `top` and those that `next` leads to, from the top down.
    pub(crate) fn rows_from(
        &self,
        mut top: Option<SnapshotId>,
        next: fn(&SnapshotRow) -> Option<SnapshotId>,
    ) -> Result<Vec<SnapshotRow>> {
        let mut rows = Vec::new();
        while let Some(id) = top {
            let row = self.row(id)?;
            top = next(&row);
            rows.push(row);
        }
        Ok(rows)
    }

    /// A host that can mount nothing can still copy files and write images.
    pub(crate) fn new_format(&self) -> Format {
        match self.engine() {
            Ok(decision) if decision.engine != Engine::Fuse => Format::Plain,
            _ => Format::Packed,
        }
    }

    /// Makes `draft` the snapshot whose files are `tree` with `changes` applied.
    pub(crate) fn finish_snapshot(
        &self,
        mut draft: Draft,
        mut row: SnapshotRow,
        tree: &Tree,
        changes: impl IntoIterator<Item = Change>,
    ) -> Result<Snapshot> {
        let path = draft.directory.join(INDEX);
        let mut index = File::create(&path).or_cannot("create", path.display())?;
        row.bytes += overply_tree::write_index(tree, changes, draft.id.layer(), &mut index)?;
        draft.keep();
        self.0.publisher.add_snapshot(row);
        self.snapshot(Some(row.id))
    }
}
