//! Counts the bytes in which a copy differs from its original.

use std::io::{self, Read};

use super::report::Change;

const CHUNK_BYTES: u64 = 256 << 10;
const BLOCK_BYTES: usize = 512;

/// Bytes are compared at equal offsets, and whatever the copy has beyond the original counts as changed.
pub(super) fn compare<R: Read>(
    (mut copy, copy_size): (R, u64),
    (mut original, original_size): (R, u64),
) -> io::Result<(Change, u64)> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    let mut differing = 0;
    loop {
        for (file, buffer) in [(&mut copy, &mut ours), (&mut original, &mut theirs)] {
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
