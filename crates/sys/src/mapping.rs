//! Reading a file through the page cache without copying it.

use std::fs::File;
use std::io;

pub use memmap2::Mmap;

/// Only for files that are never changed in place once they are visible.
pub fn map_immutable(file: &File) -> io::Result<Mmap> {
    // SAFETY: such files are replaced or unlinked, which leaves an existing mapping as it was.
    unsafe { Mmap::map(file) }
}

/// Unmaps the pages that have been read. The kernel maps them again on use.
pub fn release_pages(mapping: &Mmap) -> io::Result<()> {
    // SAFETY: the mapping is shared and read-only, so it reads the same afterwards.
    unsafe { mapping.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) }
}

/// Reads the first byte of a file that nobody else uses through a shared mapping, and then changes it there.
pub fn write_through_mapping(file: &File) -> io::Result<()> {
    // SAFETY: the caller keeps others from the file, and the mapping ends with this call.
    let mut mapping = unsafe { memmap2::MmapMut::map_mut(file) }?;
    if let Some(byte) = mapping.first_mut() {
        *byte = !std::hint::black_box(*byte);
    }
    Ok(())
}
