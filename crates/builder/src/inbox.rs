//! The contents of files that arrive over a connection, in one temporary file.
//!
//! Every byte is hashed, because a sender's sizes and times can lie. What the store has already is not kept.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use overply_runtime::Cancel;
use overply_tree::{ContentId, ContentReader, FileData, Placement, TreePath};
use rustix::fs::FallocateFlags;

/// Up to this size a file stays in memory until its hash says whether it is new.
const HELD_BYTES: usize = 1 << 20;
/// Writing less than this is quicker than listing what the store has.
const BYTES_BEFORE_LOOKING: u64 = 4 << 20;

pub(crate) type StoredContents = HashMap<ContentId, FileData>;

pub struct Inbox {
    file: File,
    end: u64,
    cancel: Cancel,
    stored: StoredContents,
    list_stored: Option<Box<dyn FnOnce() -> StoredContents + Send + Sync>>,
}

/// One file on its way in. Several may be at once.
pub struct Arriving {
    path: TreePath,
    announced: u64,
    hasher: blake3::Hasher,
    held: Vec<u8>,
    /// The part of the inbox that is set aside for a large file.
    room: Option<std::ops::Range<u64>>,
}

impl Arriving {
    pub fn new(path: TreePath, announced: u64) -> Self {
        Self { path, announced, hasher: blake3::Hasher::new(), held: Vec::new(), room: None }
    }
}

impl Inbox {
    pub fn new(directory: &Path, cancel: Cancel) -> io::Result<Self> {
        let file = tempfile::tempfile_in(directory)?;
        Ok(Self { file, end: 0, cancel, stored: HashMap::new(), list_stored: None })
    }

    pub(crate) fn sparing(self, list: impl FnOnce() -> StoredContents + Send + Sync + 'static) -> Self {
        Self { list_stored: Some(Box::new(list)), ..self }
    }

    pub fn append(&mut self, arriving: &mut Arriving, bytes: &[u8]) -> io::Result<()> {
        if self.cancel.is_cancelled() {
            return Err(io::Error::other("interrupted"));
        }
        arriving.hasher.update(bytes);
        arriving.held.extend_from_slice(bytes);
        if arriving.held.len() < HELD_BYTES {
            return Ok(());
        }
        // Room that stays unused is a hole, and lets a file such as a log grow while it is sent.
        let wanted = arriving.announced.max(arriving.hasher.count()).saturating_mul(2);
        self.write_held(arriving, wanted, false)
    }

    pub fn finish(&mut self, mut arriving: Arriving) -> io::Result<FileData> {
        let (size, id) = (arriving.hasher.count(), ContentId::from(arriving.hasher.finalize()));
        // This is all that a sender says of a file that it may not open.
        if size == 0 && arriving.announced > 0 {
            return Err(io::Error::other(format!(
                "{} cannot be read, or has just been emptied",
                arriving.path
            )));
        }
        if let Some(list) = self.list_stored.take_if(|_| self.end >= BYTES_BEFORE_LOOKING) {
            self.stored = list();
        }
        if let Some(stored) = self.stored.get(&id) {
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            if let Some(room) = arriving.room
                && let Err(error) =
                    rustix::fs::fallocate(&self.file, flags, room.start, room.end - room.start)
            {
                tracing::debug!(%error, "a second copy of {} stays until the build ends", arriving.path);
            }
            return Ok(stored.clone());
        }
        let is_large = arriving.room.is_some();
        self.write_held(&mut arriving, size, true)?;
        if is_large {
            // Zeros at the end were not written.
            self.file.set_len(self.end)?;
        }
        let stamp = u128::from(arriving.room.map_or(0, |room| room.start)).to_le_bytes();
        Ok(FileData { size, placement: Placement::Host { path: arriving.path, stamp }, id: Some(id) })
    }

    fn write_held(&mut self, arriving: &mut Arriving, wanted: u64, is_last: bool) -> io::Result<()> {
        let room = arriving.room.get_or_insert_with(|| {
            let start = self.end;
            self.end = start.saturating_add(wanted);
            start..self.end
        });
        let size = arriving.hasher.count();
        if size > room.end - room.start {
            return Err(io::Error::other(format!("{} changed while it was sent", arriving.path)));
        }
        let offset = room.start + size - arriving.held.len() as u64;
        overply_disk::write_sparse_at(&self.file, offset, &arriving.held, is_last)?;
        arriving.held.clear();
        Ok(())
    }
}

/// Reads the files with a [`Placement::Host`], whose stamp is their offset. The others are in the store.
impl ContentReader for Inbox {
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match &file.placement {
            _ if buffer.is_empty() => Ok(()),
            Placement::Host { stamp, .. } => {
                self.file.read_exact_at(buffer, u128::from_le_bytes(*stamp) as u64 + offset)
            }
            _ => Err(io::Error::other("the file is not among those that were sent")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(size: usize, seed: u8) -> Vec<u8> {
        (0..size).map(|index| (index % 251) as u8 ^ seed).collect()
    }

    fn receive(inbox: &mut Inbox, announced: usize, content: &[u8]) -> io::Result<FileData> {
        let mut arriving = Arriving::new(TreePath::new("file"), announced as u64);
        content.chunks(1 << 15).try_for_each(|chunk| inbox.append(&mut arriving, chunk))?;
        inbox.finish(arriving)
    }

    #[test]
    fn interleaved_files_keep_their_bytes_whatever_size_was_announced() {
        let mut inbox = Inbox::new(&std::env::temp_dir(), Cancel::default()).unwrap();
        let ends_in_zeros = [bytes(HELD_BYTES, 3), vec![0; HELD_BYTES]].concat();
        let sent = [(5, bytes(70_000, 1)), (2 << 20, bytes(3 << 20, 2)), (2 << 20, ends_in_zeros)];
        let mut arriving = sent.each_ref().map(|(size, _)| Arriving::new(TreePath::new("file"), *size));
        for round in 0..96 {
            for (arriving, (_, content)) in arriving.iter_mut().zip(&sent) {
                inbox.append(arriving, content.chunks(1 << 15).nth(round).unwrap_or_default()).unwrap();
            }
        }
        for (arriving, (_, content)) in arriving.into_iter().zip(&sent).rev() {
            let file = inbox.finish(arriving).unwrap();
            assert_eq!([file.id, file.hash(&inbox).ok()], [Some(ContentId::of(content)); 2]);
        }
    }

    #[test]
    fn a_file_that_arrives_empty_or_far_too_long_is_an_error() {
        let mut inbox = Inbox::new(&std::env::temp_dir(), Cancel::default()).unwrap();
        assert!(receive(&mut inbox, 5, b"").unwrap_err().to_string().contains("/file cannot be read"));
        assert!(receive(&mut inbox, 5, &bytes(4 << 20, 0)).unwrap_err().to_string().contains("changed"));
    }

    #[test]
    fn what_the_store_has_takes_no_room() {
        let known = FileData { size: 3, placement: Placement::zeros(), id: Some(ContentId::of(&[0; 3])) };
        let stored = HashMap::from([(ContentId::of(&[0; 3]), known.clone())]);
        let mut inbox = Inbox::new(&std::env::temp_dir(), Cancel::default()).unwrap().sparing(|| stored);
        receive(&mut inbox, 2 << 20, &bytes(2 << 20, 0)).unwrap();
        let end = inbox.end;
        assert_eq!((receive(&mut inbox, 3, &[0; 3]).unwrap(), inbox.end), (known, end));
    }
}
