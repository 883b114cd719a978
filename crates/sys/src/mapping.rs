//! Reading a file through the page cache without copying it.

use std::fs::File;
use std::io;

pub use memmap2::Mmap;

/// Only for files that are never changed in place once they are visible.
pub fn map_immutable(file: &File) -> io::Result<Mmap> {
    // SAFETY: such files are replaced or unlinked, which leaves an existing mapping as it was.
    unsafe { Mmap::map(file) }
}
