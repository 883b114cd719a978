//! Moving a file's bytes in bounded memory, leaving holes where there are zeros.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use overply_tree::{CHUNK_BYTES, ContentId, ContentReader, FileData};

/// Copies `file` to `offset` of `target`, which holds nothing there yet. Gives the hash of the
/// bytes that were really copied, if they passed through this process or were known.
pub fn copy_content(
    reader: &dyn ContentReader,
    file: &FileData,
    target: &File,
    offset: u64,
    must_hash: bool,
) -> io::Result<Option<ContentId>> {
    if !must_hash && offset == 0 && file.size > CHUNK_BYTES as u64 && share_blocks(reader, file, target)? {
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
