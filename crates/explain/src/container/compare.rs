//! Counts the bytes in which a copy differs from its original.

use std::fs::File;
use std::io::{self, Read};

use super::report::Change;

const CHUNK_BYTES: u64 = 256 << 10;
const BLOCK_BYTES: usize = 512;

/// Bytes are compared at equal offsets, and whatever the copy has beyond the original counts as changed.
pub(super) fn compare(copy: &File, copy_size: u64, original: &File) -> io::Result<(Change, u64)> {
    let original_size = original.metadata()?.len();
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    let mut differing = 0;
    loop {
        for (file, buffer) in [(copy, &mut ours), (original, &mut theirs)] {
            buffer.clear();
            buffer.reserve(CHUNK_BYTES.min(original_size) as usize);
            file.take(CHUNK_BYTES).read_to_end(buffer)?;
        }
        if ours.is_empty() || theirs.is_empty() {
            break;
        }
        for (left, right) in ours.chunks(BLOCK_BYTES).zip(theirs.chunks(BLOCK_BYTES)).filter(|(a, b)| a != b)
        {
            differing += left.iter().zip(right).filter(|(a, b)| a != b).count() as u64;
        }
    }
    let change = match (differing, copy_size.checked_sub(original_size)) {
        (0, Some(0)) => Change::MetadataOnly,
        (0, Some(_)) => Change::Appended,
        _ => Change::Modified,
    };
    Ok((change, differing + copy_size.saturating_sub(original_size)))
}
