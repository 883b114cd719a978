//! Immutable filesystems, each stored as its difference from a parent.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::os::fd::AsFd;

use overply_disk::{OrDiskError, WriteOptions};
use overply_tree::{
    Change, Content, ContentHash, ContentReader, Entry, FileData, Kind, LayerId, Location, Tree, TreePath,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::content::{INDEX, PACK};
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

pub struct Written {
    pub snapshot: Snapshot,
    /// What was written, with the contents as the target had them.
    pub changes: Vec<Change>,
    /// For each change, the hash of the bytes that were copied, where it is known.
    pub hashes: Vec<Option<ContentHash>>,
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

    /// A snapshot over `base` with the files of `target`. Only what differs is written, and is read
    /// through `reader`. With `hash_all`, every file that is written gets its hash.
    pub fn write_snapshot(
        &self,
        base: &Snapshot,
        target: &Tree,
        reader: &dyn ContentReader,
        hash_all: bool,
    ) -> Result<Written> {
        let changes = overply_tree::diff(&base.tree, target)?;
        if changes.is_empty() {
            return Ok(Written { snapshot: base.clone(), changes, hashes: Vec::new() });
        }
        let draft = self.draft()?;
        let ancestors = self.rows_from(base.id, |row| row.parent)?.iter().map(|row| row.id.layer()).collect();
        let (format, _writing) = (self.new_format(), self.data()?.write_behind());
        let (offsets, hashes) = match format {
            Format::Packed => write_pack(&draft, &changes, &ancestors, reader, hash_all)?,
            _ => (Vec::new(), write_plain(&draft, &changes, reader, hash_all)?),
        };
        let (pack, mut tree, mut bytes) = (TreePath::new(PACK), base.tree.clone(), 0);
        for (position, change) in changes.iter().enumerate() {
            let Change::Put { path, entry } = change else {
                tree.remove(change.path())?;
                continue;
            };
            let mut entry = entry.clone();
            if let Kind::File(file) = &mut entry.kind {
                file.hash = hashes[position].or(file.hash);
                let is_inherited = lies_within(file, &ancestors);
                if !is_inherited {
                    let (path, offset) = offsets.get(position).map_or((path, 0), |&offset| (&pack, offset));
                    file.content =
                        Content::Whole(Location { layer: draft.id.layer(), path: path.clone(), offset });
                }
                bytes += if is_inherited && format == Format::Packed { 0 } else { file.size };
            }
            bytes += if format == Format::Packed { 0 } else { BYTES_PER_ENTRY };
            tree.put(path, entry)?;
        }
        let row = SnapshotRow { id: draft.id, parent: base.id, stacks_on: base.id, format, bytes };
        Ok(Written { snapshot: self.finish_snapshot(draft, row, &tree)?, changes, hashes })
    }

    /// A host that can mount nothing can still copy files and write images.
    pub(crate) fn new_format(&self) -> Format {
        match self.engine() {
            Ok(decision) if decision.engine != Engine::Fuse => Format::Plain,
            _ => Format::Packed,
        }
    }

    pub(crate) fn finish_snapshot(
        &self,
        mut draft: Draft,
        mut row: SnapshotRow,
        tree: &Tree,
    ) -> Result<Snapshot> {
        let (path, index) = (draft.directory.join(INDEX), overply_tree::write_index(tree, draft.id.layer())?);
        std::fs::write(&path, &index).or_cannot("write", path.display())?;
        row.bytes += index.len() as u64;
        draft.keep();
        self.0.publisher.add_snapshot(row);
        self.snapshot(Some(row.id))
    }
}

fn lies_within(file: &FileData, layers: &HashSet<LayerId>) -> bool {
    match &file.content {
        Content::Whole(location) => layers.contains(&location.layer),
        Content::Extents(extents) => extents.iter().all(|extent| layers.contains(&extent.location.layer)),
        Content::Host { .. } => false,
    }
}

pub(crate) fn write_plain(
    draft: &Draft,
    changes: &[Change],
    reader: &dyn ContentReader,
    hash_all: bool,
) -> Result<Vec<Option<ContentHash>>> {
    let root = overply_disk::open_directory(&draft.files())?;
    Ok(overply_disk::write_changes(
        root.as_fd(),
        changes,
        reader,
        WriteOptions { keep_owners: true, hash_all },
    )?)
}

/// Gives each change's offset in the pack, and its hash. Contents that an ancestor has stay there.
fn write_pack(
    draft: &Draft,
    changes: &[Change],
    ancestors: &HashSet<LayerId>,
    reader: &dyn ContentReader,
    hash_all: bool,
) -> Result<(Vec<u64>, Vec<Option<ContentHash>>)> {
    let path = draft.files().join(PACK);
    let pack = File::create_new(&path).or_cannot("create", path.display())?;
    let (mut first_names, mut end) = (HashMap::new(), 0);
    let mut places: Vec<(usize, u64)> = Vec::with_capacity(changes.len());
    for (position, change) in changes.iter().enumerate() {
        let link = change.entry().and_then(|entry| entry.link);
        let first = link.map_or(position, |link| *first_names.entry(link).or_insert(position));
        places.push(places.get(first).copied().unwrap_or((position, end)));
        let file = change.entry().and_then(Entry::file).filter(|file| !lies_within(file, ancestors));
        end += file.filter(|_| first == position).map_or(0, |file| file.size);
    }
    let copy = |(position, change): (usize, &Change)| {
        let (first, offset) = places[position];
        let Some(file) = change.entry().and_then(Entry::file).filter(|_| first == position) else {
            return Ok(None);
        };
        let must_hash = matches!(file.content, Content::Host { .. }) || (hash_all && file.hash.is_none());
        match (lies_within(file, ancestors), must_hash) {
            (true, false) => Ok(file.hash),
            (true, true) => overply_disk::hash_content(reader, file).map(Some),
            (false, _) => overply_disk::copy_content(reader, file, &pack, offset, must_hash),
        }
        .or_cannot("write", change.path())
    };
    let hashes = changes.par_iter().enumerate().map(copy).collect::<Result<Vec<_>, _>>()?;
    Ok(places.into_iter().map(|(first, offset)| (offset, hashes[first])).unzip())
}
