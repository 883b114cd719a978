//! Moving a file's bytes in bounded memory, leaving holes where there are zeros.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use overply_tree::{CHUNK_BYTES, ContentHasher, ContentId, ContentReader, FileData, Placement};

use crate::holes::data_ranges;

/// Filesystems share whole blocks only, and few have larger ones.
const BLOCK_BYTES: u64 = 4096;

/// Where a file of `size` bytes goes in a pack that ends at `end`, so that copies can share a large one's blocks.
pub fn shareable_offset(end: u64, size: u64) -> u64 {
    if size > CHUNK_BYTES as u64 { end.next_multiple_of(BLOCK_BYTES) } else { end }
}

/// Copies `file` to `offset` of `target`, which holds nothing there yet. Gives the hash of the
/// bytes that were really copied, if they passed through this process or were known.
pub fn copy_content(
    reader: &dyn ContentReader,
    file: &FileData,
    target: &File,
    offset: u64,
    must_hash: bool,
) -> io::Result<Option<ContentId>> {
    // A file outside the store may change, so its hash must be of the very bytes that are written.
    let is_outside = matches!(file.placement, Placement::Host { .. });
    if file.size > CHUNK_BYTES as u64 && !(must_hash && is_outside) {
        copy_data(reader, file, target, offset)?;
        return if must_hash { file.hash(reader).map(Some) } else { Ok(file.id) };
    }
    let mut hasher = must_hash.then(ContentHasher::default);
    file.for_each_chunk(reader, |position, chunk| {
        if let Some(hasher) = &mut hasher {
            hasher.skip_to(position);
            hasher.update(chunk);
        }
        let is_last = position + chunk.len() as u64 == file.size;
        write_sparse_at(target, offset + position, chunk, is_last)
    })?;
    Ok(hasher.map(ContentHasher::finish).or(file.id))
}

/// Reads no hole, but for a last byte, which sets the file's length.
pub(crate) fn copy_data(
    reader: &dyn ContentReader,
    file: &FileData,
    target: &File,
    offset: u64,
) -> io::Result<()> {
    let (mut ranges, whole) = (data_ranges(reader, file), reader.open_whole(file)?);
    if ranges.last().is_none_or(|last| last.end < file.size) {
        ranges.push(file.size - 1..file.size);
    }
    let mut buffer = Vec::new();
    for mut range in ranges {
        // The kernel shares the blocks where it can. What it refuses is copied below.
        while let Some((source, start)) = whole.as_ref().filter(|_| !range.is_empty()) {
            let (mut from, mut to) = (start + range.start, offset + range.start);
            let length = (range.end - range.start).min(1 << 30) as usize;
            match rustix::fs::copy_file_range(source, Some(&mut from), target, Some(&mut to), length) {
                Ok(count @ 1..) => range.start += count as u64,
                _ => break,
            }
        }
        for position in range.clone().step_by(CHUNK_BYTES) {
            buffer.resize((range.end - position).min(CHUNK_BYTES as u64) as usize, 0);
            reader.read_at(file, position, &mut buffer)?;
            write_sparse_at(target, offset + position, &buffer, position + buffer.len() as u64 == file.size)?;
        }
    }
    Ok(())
}

/// Skips a chunk of zeros, unless it is the last and so sets the file's length.
pub fn write_sparse_at(target: &File, offset: u64, chunk: &[u8], is_last: bool) -> io::Result<()> {
    let is_zeros = |block: &[u8]| block.iter().fold(0, |bits, byte| bits | byte) == 0;
    if !is_last && chunk.chunks(256).all(is_zeros) {
        return Ok(());
    }
    target.write_all_at(chunk, offset)
}
