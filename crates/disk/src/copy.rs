//! Moving a file's bytes in bounded memory, leaving holes where there are zeros.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use overply_tree::{ContentHash, ContentReader, FileData};

/// Small enough to stay in the processor's cache between the read, the hash and the write.
pub const CHUNK_BYTES: usize = 256 * 1024;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Copies `file` to `offset` of `target`, which holds nothing there yet. Gives the hash of the
/// bytes that were really copied, if they passed through this process or were known.
pub fn copy_content(
    reader: &dyn ContentReader,
    file: &FileData,
    target: &File,
    offset: u64,
    must_hash: bool,
) -> io::Result<Option<ContentHash>> {
    if !must_hash && offset == 0 && file.size > CHUNK_BYTES as u64 && share_blocks(reader, file, target)? {
        return Ok(file.hash);
    }
    let mut hasher = must_hash.then(blake3::Hasher::new);
    for_each_chunk(reader, file, |position, chunk| {
        if let Some(hasher) = &mut hasher {
            hasher.update(chunk);
        }
        let is_last = position + chunk.len() as u64 == file.size;
        write_sparse_at(target, offset + position, chunk, is_last)
    })?;
    Ok(hasher.map(|hasher| hasher.finalize().into()).or(file.hash))
}

pub fn hash_content(reader: &dyn ContentReader, file: &FileData) -> io::Result<ContentHash> {
    let mut hasher = blake3::Hasher::new();
    for_each_chunk(reader, file, |_, chunk| {
        hasher.update(chunk);
        Ok(())
    })?;
    Ok(hasher.finalize().into())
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

fn for_each_chunk(
    reader: &dyn ContentReader,
    file: &FileData,
    mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = BUFFER.take();
    buffer.resize(CHUNK_BYTES, 0);
    for position in (0..file.size).step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..(file.size - position).min(CHUNK_BYTES as u64) as usize];
        reader.read_at(file, position, chunk)?;
        visit(position, chunk)?;
    }
    BUFFER.set(buffer);
    Ok(())
}
