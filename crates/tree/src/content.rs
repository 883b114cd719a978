//! A file's bytes: what they are, where they lie, and the contract for reading them.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::sync::Arc;

use crate::Placement;

/// Small enough to stay in the processor's cache between the read, the hash and the write.
pub const CHUNK_BYTES: usize = 256 * 1024;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// What some bytes are, in any store and on any machine: their BLAKE3 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContentId(pub [u8; 32]);

impl ContentId {
    pub fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }
}

impl From<blake3::Hash> for ContentId {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileData {
    pub size: u64,
    pub placement: Placement,
    /// Kept where it came cheaply, and carried along when the file moves. [`FileData::identify`] always gives it.
    pub id: Option<ContentId>,
}

impl FileData {
    /// Whether the two are known to hold the same bytes without reading them.
    pub fn same_bytes_as(&self, other: &Self) -> bool {
        self.size == other.size
            && (self.size == 0
                || self.placement == other.placement
                || (self.id.is_some() && self.id == other.id))
    }

    /// Reads the bytes only if their id is not known.
    pub fn identify(&self, reader: &dyn ContentReader) -> io::Result<ContentId> {
        self.id.map_or_else(|| self.hash(reader), Ok)
    }

    /// The id of the bytes that are there now.
    pub fn hash(&self, reader: &dyn ContentReader) -> io::Result<ContentId> {
        let mut hasher = blake3::Hasher::new();
        self.for_each_chunk(reader, |_, chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
        Ok(hasher.finalize().into())
    }

    /// Gives `visit` each offset with its bytes, in bounded memory.
    pub fn for_each_chunk(
        &self,
        reader: &dyn ContentReader,
        mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut buffer = BUFFER.take();
        buffer.resize(CHUNK_BYTES, 0);
        for position in (0..self.size).step_by(CHUNK_BYTES) {
            let chunk = &mut buffer[..(self.size - position).min(CHUNK_BYTES as u64) as usize];
            reader.read_at(self, position, chunk)?;
            visit(position, chunk)?;
        }
        BUFFER.set(buffer);
        Ok(())
    }
}

/// An open file, and the offset in it at which some content starts.
pub type OpenContent = (Arc<File>, u64);

/// Reads the bytes that [`Placement`] points to. Errors name the file.
pub trait ContentReader: Sync {
    /// Fills `buffer` from `offset` of `file`. The range lies within the file's size.
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// The content as one run in an open file, where it is one, so that the kernel can copy it.
    fn open_whole(&self, _file: &FileData) -> io::Result<Option<OpenContent>> {
        Ok(None)
    }
}
