//! Moving a file's bytes in bounded memory, leaving holes where there are zeros.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use overply_tree::{CHUNK_BYTES, ContentId, ContentReader, FileData};

use crate::holes::data_ranges;

/// Copies `file` to `offset` of `target`, which holds nothing there yet. Gives the hash of the
/// bytes that were really copied, if they passed through this process or were known.
pub fn copy_content(
    reader: &dyn ContentReader,
    file: &FileData,
    target: &File,
    offset: u64,
    must_hash: bool,
) -> io::Result<Option<ContentId>> {
    if !must_hash && file.size > CHUNK_BYTES as u64 {
        if offset != 0 || !share_blocks(reader, file, target)? {
            copy_data(reader, file, target, offset)?;
        }
        return Ok(file.id);
    }
    let mut hasher = must_hash.then(blake3::Hasher::new);
    file.for_each_chunk(reader, |position, chunk| {
        if let Some(hasher) = &mut hasher {
            hasher.update(chunk);
        }
        let is_last = position + chunk.len() as u64 == file.size;
        write_sparse_at(target, offset + position, chunk, is_last)
    })?;
    Ok(hasher.map(|hasher| hasher.finalize().into()).or(file.id))
}

/// Reads no hole, but for the last byte, which sets the file's length.
fn copy_data(reader: &dyn ContentReader, file: &FileData, target: &File, offset: u64) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    for range in data_ranges(reader, file).into_iter().chain(std::iter::once(file.size - 1..file.size)) {
        for position in range.clone().step_by(CHUNK_BYTES) {
            let chunk = &mut buffer[..(range.end - position).min(CHUNK_BYTES as u64) as usize];
            reader.read_at(file, position, chunk)?;
            write_sparse_at(target, offset + position, chunk, position + 1 == file.size)?;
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

/// A reflink, where the content is a whole file on a filesystem that has them.
fn share_blocks(reader: &dyn ContentReader, file: &FileData, target: &File) -> io::Result<bool> {
    Ok(match reader.open_whole(file)? {
        Some((source, 0)) if source.metadata()?.len() == file.size => {
            rustix::fs::ioctl_ficlone(target, &source).is_ok()
        }
        _ => false,
    })
}
