//! Holding the files of a stream until their tree is known.
//!
//! An archive is first read into one file and a tree. Only the tree decides what is then created,
//! so no name or link in the archive ever reaches a system call unchecked.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_tree::{CHUNK_BYTES, FileData, Location, Placement, Tree, TreePath};

use crate::content::{OpenLayers, PACK};
use crate::data::PendingSnapshot;
use crate::row::SnapshotRow;
use crate::{Format, Result, Snapshot, Snapshots};

/// Its contents are readable through [`Snapshots::content`] until it is dropped.
pub struct StagingFile {
    snapshots: Snapshots,
    layers: Arc<OpenLayers>,
    pending: Option<PendingSnapshot>,
    location: Location,
    file: File,
    buffer: Vec<u8>,
}

impl StagingFile {
    pub fn new(snapshots: Snapshots) -> Result<Self> {
        let pending = snapshots.0.pending_snapshot()?;
        let path = pending.files().join(PACK);
        Ok(Self {
            layers: snapshots.0.data()?.layers.clone(),
            snapshots,
            location: Location { layer: pending.id.layer(), path: TreePath::new(PACK), offset: 0 },
            pending: Some(pending),
            file: File::create_new(&path).or_cannot("create", path.display())?,
            buffer: vec![0; CHUNK_BYTES],
        })
    }

    /// Takes `size` bytes from `input`.
    pub fn add(&mut self, size: u64, input: &mut dyn Read) -> io::Result<FileData> {
        self.location.offset = overply_disk::shareable_offset(self.location.offset, size);
        let location = self.location.clone();
        for position in (0..size).step_by(CHUNK_BYTES) {
            let chunk = &mut self.buffer[..(size - position).min(CHUNK_BYTES as u64) as usize];
            input.read_exact(chunk)?;
            let is_last = position + chunk.len() as u64 == size;
            overply_disk::write_sparse_at(&self.file, location.offset + position, chunk, is_last)?;
        }
        self.location.offset += size;
        Ok(FileData { size, placement: Placement::Whole(location), id: None })
    }

    /// A snapshot over `base` with the files of `target`, which come from `base` and this file.
    pub(crate) fn into_snapshot(
        mut self,
        base: &Snapshot,
        target: &Tree,
        entries: usize,
    ) -> Result<Snapshot> {
        let snapshots = &self.snapshots;
        match self.pending.take_if(|_| snapshots.new_format(entries) == Format::Packed) {
            Some(pending) => {
                let allocated = self.file.metadata().or_cannot("read", "a staging file")?.blocks() * 512;
                let row = SnapshotRow::new(
                    pending.id,
                    base.id(),
                    Format::Packed,
                    self.location.offset.min(allocated),
                );
                snapshots.finish(pending, row, target, [])
            }
            None => Ok(snapshots.write(base, target, &*self.layers, false)?.snapshot),
        }
    }
}

impl Drop for StagingFile {
    fn drop(&mut self) {
        self.layers.close(self.location.layer);
    }
}
