//! A file's bytes: where they lie, and the contract for reading them.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::content_id::LONGEST_HASHED_ZEROS;
use crate::{ContentHasher, ContentId, Placement};

/// Small enough to stay in the processor's cache between the read, the hash and the write.
pub const CHUNK_BYTES: usize = 256 * 1024;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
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
        let mut hasher = ContentHasher::default();
        self.for_each_chunk(reader, |position, chunk| {
            hasher.skip_to(position);
            hasher.update(chunk);
            Ok(())
        })?;
        Ok(hasher.finish())
    }

    /// Gives `visit` each offset with its bytes, in bounded memory. It may leave out chunks that are a hole,
    /// but never the first or the last.
    pub fn for_each_chunk(
        &self,
        reader: &dyn ContentReader,
        mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let ranges = (self.size > LONGEST_HASHED_ZEROS).then(|| reader.data_ranges(self)).flatten();
        let is_needed = |&start: &u64| {
            let end = start + CHUNK_BYTES as u64;
            let Some(ranges) = ranges.as_ref().filter(|_| start > 0 && end < self.size) else { return true };
            ranges
                .get(ranges.partition_point(|range| range.end <= start))
                .is_some_and(|range| range.start < end)
        };
        let mut buffer = BUFFER.take();
        buffer.resize(CHUNK_BYTES, 0);
        for position in (0..self.size).step_by(CHUNK_BYTES).filter(is_needed) {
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

    /// The parts of `file` outside its holes, in order, where that is known.
    fn data_ranges(&self, _file: &FileData) -> Option<Vec<Range<u64>>> {
        None
    }
}
