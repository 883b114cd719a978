//! Opening snapshots, and writing one from a tree with no mount.

use std::collections::HashSet;
use std::fs::File;
use std::sync::Arc;

use overply_disk::{OrDiskError, Sizes};
use overply_tree::{
    Change, ContentId, ContentReader, Entry, FileData, Kind, LayerId, Location, Placement, Totals, Tree,
    TreePath,
};

use crate::content::{INDEX, PACK};
use crate::data::PendingSnapshot;
use crate::format::{BYTES_PER_ENTRY, has_sockets, write_pack, write_plain};
use crate::handle::Handle;
use crate::mount::mounter;
use crate::row::SnapshotRow;
use crate::{Engines, Filesystem, Format, Held, Result, Snapshot, SnapshotId, StoreError};

/// Less than this is written before the disk could start on it, and leaves no memory worth returning.
const LARGE_BYTES: u64 = 8 << 20;

/// Fewer entries than this are laid out in no time.
const ENTRIES_WORTH_PACKING: usize = 256;

pub struct Written {
    pub snapshot: Snapshot,
    /// What was written, with the contents as the target had them.
    pub changes: Vec<Change>,
    /// For each change, the hash of the bytes that were copied, where it is known.
    pub hashes: Vec<Option<ContentId>>,
    /// Of the files in `changes`, with a hard link once and holes as nothing.
    pub file_bytes: u64,
}

impl Written {
    /// Leaves out the directories that `before` has already.
    pub fn added_to(&self, before: &Tree) -> Result<Totals> {
        let mut added = Totals { bytes: self.file_bytes, ..Totals::default() };
        for change in &self.changes {
            let Some(entry) = change.entry() else { continue };
            added.entries += u64::from(!entry.is_directory() || before.get(change.path())?.is_none());
        }
        Ok(added)
    }
}

/// What new snapshots are for. A wrong guess costs only time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Mounting,
    /// Many files are packed into one, and laid out only if something mounts them after all.
    Reading,
}

#[derive(Clone)]
pub struct Snapshots(pub(crate) Arc<Handle>, pub(crate) Purpose);

impl Snapshots {
    pub fn for_purpose(self, purpose: Purpose) -> Self {
        Self(self.0, purpose)
    }

    /// `id` comes from a record that [`crate::Records::get`] gave, or is an ancestor of one that does.
    pub fn open(&self, id: Option<SnapshotId>) -> Result<Snapshot> {
        let Some(id) = id else { return Ok(Snapshot::default()) };
        self.0.lease.add(Held::Snapshot(id))?;
        self.row(id)?;
        Snapshot::read(&self.0.data()?.layers, Some(id))
    }

    /// Reads the files of any snapshot, writable layer or staging file of this store.
    pub fn content(&self) -> Result<Arc<dyn ContentReader + Send>> {
        Ok(self.0.data()?.layers.clone())
    }

    /// Where snapshots lie. This decides it, for a store that has none yet.
    pub fn filesystem(&self) -> Result<Filesystem> {
        Ok(self.0.data()?.filesystem.kind.clone())
    }

    /// As [`Snapshots::filesystem`], if this process has needed it.
    pub fn filesystem_in_use(&self) -> Option<Filesystem> {
        self.0.filesystem_in_use().map(|filesystem| filesystem.kind.clone())
    }

    /// A snapshot over `base` with the files of `target`. Only what differs is written, and is read
    /// through `reader`. With `hash_all`, every file that is written gets its hash.
    pub fn write(
        &self,
        base: &Snapshot,
        target: &Tree,
        reader: &dyn ContentReader,
        hash_all: bool,
    ) -> Result<Written> {
        self.write_changes(base, overply_tree::diff(base.tree(), target)?, reader, hash_all)
    }

    /// As [`Snapshots::write`], for a caller that has the difference already.
    pub fn write_changes(
        &self,
        base: &Snapshot,
        changes: Vec<Change>,
        reader: &dyn ContentReader,
        hash_all: bool,
    ) -> Result<Written> {
        if changes.is_empty() {
            return Ok(Written { snapshot: base.clone(), changes, hashes: Vec::new(), file_bytes: 0 });
        }
        let (pending, format, data) =
            (self.0.pending_snapshot()?, self.new_format(changes.len()), self.0.data()?);
        let ancestors = self.ancestry(base)?;
        let is_inherited = |file: &FileData| lies_within(file, &ancestors);
        let is_copied = |entry: &&Entry| format != Format::Packed || !entry.file().is_some_and(is_inherited);
        let overhead = if format == Format::Packed { 0 } else { changes.len() as u64 * BYTES_PER_ENTRY };
        let copied = changes.iter().filter_map(Change::entry).filter(is_copied);
        let is_large = overhead + copied.map(Entry::size).sum::<u64>() >= LARGE_BYTES;
        let _writing =
            (is_large && !self.0.shared.options.is_disposable).then(|| data.clone().write_behind());
        let (offsets, hashes) = match format {
            Format::Packed => {
                write_pack(&pending.files().join(PACK), &changes, &is_inherited, reader, hash_all)?
            }
            _ => (Vec::new(), write_plain(&pending, &changes, reader, hash_all)?),
        };
        if is_large {
            overply_sys::memory::release_freed();
        }
        let (layer, pack) = (pending.id.layer(), TreePath::new(PACK));
        let as_stored = changes.iter().cloned().enumerate().map(|(position, mut change)| {
            if let Change::Put { path, entry: Entry { kind: Kind::File(file), .. } } = &mut change {
                file.id = hashes[position].or(file.id);
                if !is_inherited(file) {
                    let (path, offset) = offsets.get(position).map_or((&*path, 0), |&offset| (&pack, offset));
                    file.placement = Placement::Whole(Location { layer, path: path.clone(), offset });
                }
            }
            change
        });
        // The copies are measured, because only they show which zeros became holes.
        let (mut row, mut sizes) =
            (SnapshotRow::new(pending.id, base.id(), format, overhead), Sizes::default());
        let mut file_bytes = 0;
        for change in as_stored.clone() {
            let Some(entry) = change.entry() else { continue };
            let bytes = sizes.count(entry, &*data.layers);
            file_bytes += bytes;
            row.bytes += if is_copied(&entry) { bytes } else { 0 };
        }
        Ok(Written {
            snapshot: self.finish(pending, row, base.tree(), as_stored)?,
            changes,
            hashes,
            file_bytes,
        })
    }

    /// A snapshot over `base` with the files of `target`, which are those of `base` and of `donor`. None is copied.
    pub fn graft(&self, base: &Snapshot, donor: &Snapshot, target: &Tree) -> Result<Snapshot> {
        let pending = self.0.pending_snapshot()?;
        let row = SnapshotRow::new(pending.id, donor.id(), Format::Packed, 0);
        self.finish(pending, SnapshotRow { stacks_on: base.id(), ..row }, target, [])
    }

    /// Whether a mount of it may show a socket, which its tree lacks.
    pub fn has_sockets(&self, snapshot: &Snapshot) -> Result<bool> {
        let data = self.0.data()?;
        Ok(self.ancestry(snapshot)?.iter().any(|layer| has_sockets(&data.directory(SnapshotId(layer.0)))))
    }

    /// It and all that it needs.
    fn ancestry(&self, snapshot: &Snapshot) -> Result<HashSet<LayerId>> {
        let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(snapshot.id()));
        while let Some(id) = pending.pop() {
            if found.insert(id.layer()) {
                pending.extend(self.row(id)?.needs());
            }
        }
        Ok(found)
    }

    /// What the engine can mount as it is. A host that can mount nothing can still copy files and write images.
    pub(crate) fn new_format(&self, entries: usize) -> Format {
        if self.1 == Purpose::Reading && entries >= ENTRIES_WORTH_PACKING {
            return Format::Packed;
        }
        match Engines(self.0.clone()).decide() {
            Ok(decision) if mounter(decision.engine).max_lowers().is_some() => Format::Plain,
            _ => Format::Packed,
        }
    }

    /// Makes `pending` the snapshot whose files are `tree` with `changes` applied.
    pub(crate) fn finish(
        &self,
        mut pending: PendingSnapshot,
        mut row: SnapshotRow,
        tree: &Tree,
        changes: impl IntoIterator<Item = Change>,
    ) -> Result<Snapshot> {
        let path = pending.directory().join(INDEX);
        let mut index = File::create(&path).or_cannot("create", path.display())?;
        row.bytes += overply_tree::write_index(tree, changes, pending.id.layer(), &mut index)?;
        pending.keep();
        self.0.queue.add_snapshot(row, true);
        self.open(Some(row.id))
    }

    pub(crate) fn row(&self, id: SnapshotId) -> Result<SnapshotRow> {
        match self.0.queue.snapshot(id) {
            Some(row) => Ok(row),
            None => self.0.database().snapshot(id)?.ok_or(StoreError::MissingSnapshot(id)),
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
}

fn lies_within(file: &FileData, layers: &HashSet<LayerId>) -> bool {
    match &file.placement {
        Placement::Whole(location) => layers.contains(&location.layer),
        Placement::Extents(extents) => extents.iter().all(|extent| layers.contains(&extent.location.layer)),
        Placement::Host { .. } => false,
    }
}
