//! Writing a snapshot from a tree, with no mount.

use std::collections::HashSet;
use std::os::fd::AsFd;

use overply_disk::WriteOptions;
use overply_tree::{
    Change, Content, ContentHash, ContentReader, Entry, FileData, Kind, LayerId, Location, Tree, TreePath,
};

use crate::content::PACK;
use crate::data::Draft;
use crate::pack::write_pack;
use crate::snapshot::{BYTES_PER_ENTRY, Format, SnapshotRow};
use crate::{Result, Snapshot, Store};

/// Less than this is written before the disk could start on it, and leaves no memory worth returning.
const LARGE_BYTES: u64 = 8 << 20;

pub struct Written {
    pub snapshot: Snapshot,
    /// What was written, with the contents as the target had them.
    pub changes: Vec<Change>,
    /// For each change, the hash of the bytes that were copied, where it is known.
    pub hashes: Vec<Option<ContentHash>>,
}

impl Store {
    /// A snapshot over `base` with the files of `target`. Only what differs is written, and is read
    /// through `reader`. With `hash_all`, every file that is written gets its hash.
    pub fn write_snapshot(
        &self,
        base: &Snapshot,
        target: &Tree,
        reader: &dyn ContentReader,
        hash_all: bool,
    ) -> Result<Written> {
        self.write_changes(base, overply_tree::diff(base.tree(), target)?, reader, hash_all)
    }

    /// As [`Store::write_snapshot`], for a caller that has the difference already.
    pub fn write_changes(
        &self,
        base: &Snapshot,
        changes: Vec<Change>,
        reader: &dyn ContentReader,
        hash_all: bool,
    ) -> Result<Written> {
        if changes.is_empty() {
            return Ok(Written { snapshot: base.clone(), changes, hashes: Vec::new() });
        }
        let (draft, format, data) = (self.draft()?, self.new_format(), self.data()?);
        let ancestors =
            self.rows_from(base.id(), |row| row.parent)?.iter().map(|row| row.id.layer()).collect();
        let is_inherited = |file: &FileData| lies_within(file, &ancestors);
        let bytes = match format {
            Format::Packed => {
                let files = changes.iter().filter_map(|change| change.entry()?.file());
                files.filter(|file| !is_inherited(file)).map(|file| file.size).sum()
            }
            _ => plain_bytes(&changes),
        };
        let is_large = bytes >= LARGE_BYTES;
        let _writing = is_large.then(|| data.write_behind());
        let (offsets, hashes) = match format {
            Format::Packed => {
                write_pack(&draft.files().join(PACK), &changes, &is_inherited, reader, hash_all)?
            }
            _ => (Vec::new(), write_plain(&draft, &changes, reader, hash_all)?),
        };
        if is_large {
            overply_sys::memory::release_freed();
        }
        let (layer, pack) = (draft.id.layer(), TreePath::new(PACK));
        let as_stored = changes.iter().cloned().enumerate().map(|(position, mut change)| {
            if let Change::Put { path, entry: Entry { kind: Kind::File(file), .. } } = &mut change {
                file.hash = hashes[position].or(file.hash);
                if !is_inherited(file) {
                    let (path, offset) = offsets.get(position).map_or((&*path, 0), |&offset| (&pack, offset));
                    file.content = Content::Whole(Location { layer, path: path.clone(), offset });
                }
            }
            change
        });
        let row = SnapshotRow { id: draft.id, parent: base.id(), stacks_on: base.id(), format, bytes };
        Ok(Written { snapshot: self.finish_snapshot(draft, row, base.tree(), as_stored)?, changes, hashes })
    }
}

fn lies_within(file: &FileData, layers: &HashSet<LayerId>) -> bool {
    match &file.content {
        Content::Whole(location) => layers.contains(&location.layer),
        Content::Extents(extents) => extents.iter().all(|extent| layers.contains(&extent.location.layer)),
        Content::Host { .. } => false,
    }
}

/// Roughly the disk that [`write_plain`] takes.
pub(crate) fn plain_bytes(changes: &[Change]) -> u64 {
    changes.iter().map(|change| BYTES_PER_ENTRY + change.entry().map_or(0, Entry::size)).sum()
}

pub(crate) fn write_plain(
    draft: &Draft,
    changes: &[Change],
    reader: &dyn ContentReader,
    hash_all: bool,
) -> Result<Vec<Option<ContentHash>>> {
    let root = overply_disk::open_directory(&draft.files())?;
    let options = WriteOptions { keep_owners: true, hash_all };
    Ok(overply_disk::write_changes(root.as_fd(), changes, reader, options)?)
}
