//! Holding the files of a stream until their tree is known.
//!
//! An archive is first read into one file and a tree. Only the tree decides what is then created,
//! so no name or link in the archive ever reaches a system call unchecked.

use std::fs::File;
use std::io::{self, Read};

use overply_disk::{CHUNK_BYTES, OrDiskError};
use overply_tree::{Content, FileData, Location, Tree, TreePath};

use crate::content::PACK;
use crate::data::Draft;
use crate::snapshot::{Format, SnapshotRow};
use crate::{Result, Snapshot, Store};

/// Its contents are readable through [`Store::content`] until it is dropped.
pub struct Spool {
    store: Store,
    draft: Option<Draft>,
    location: Location,
    file: File,
    buffer: Vec<u8>,
}

impl Spool {
    /// Takes `size` bytes from `input`.
    pub fn add(&mut self, size: u64, input: &mut dyn Read) -> io::Result<FileData> {
        let location = self.location.clone();
        for position in (0..size).step_by(CHUNK_BYTES) {
            let chunk = &mut self.buffer[..(size - position).min(CHUNK_BYTES as u64) as usize];
            input.read_exact(chunk)?;
            let is_last = position + chunk.len() as u64 == size;
            overply_disk::write_sparse_at(&self.file, location.offset + position, chunk, is_last)?;
        }
        self.location.offset += size;
        Ok(FileData { size, content: Content::Whole(location), hash: None })
    }

    /// A snapshot over `base` with the files of `target`, which come from `base` and this spool.
    pub(crate) fn into_snapshot(mut self, base: &Snapshot, target: &Tree) -> Result<Snapshot> {
        let store = self.store.clone();
        match self.draft.take_if(|_| store.new_format() == Format::Packed) {
            Some(draft) => {
                let (parent, bytes) = (base.id(), self.location.offset);
                let row =
                    SnapshotRow { id: draft.id, parent, stacks_on: parent, format: Format::Packed, bytes };
                store.finish_snapshot(draft, row, target, [])
            }
            None => Ok(store.write_snapshot(base, target, &*store.content()?, false)?.snapshot),
        }
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if let Ok(data) = self.store.data() {
            data.layers.close(self.location.layer);
        }
    }
}

impl Store {
    pub fn spool(&self) -> Result<Spool> {
        let draft = self.draft()?;
        let path = draft.files().join(PACK);
        Ok(Spool {
            store: self.clone(),
            location: Location { layer: draft.id.layer(), path: TreePath::new(PACK), offset: 0 },
            draft: Some(draft),
            file: File::create_new(&path).or_cannot("create", path.display())?,
            buffer: vec![0; CHUNK_BYTES],
        })
    }
}
