//! Whether a filesystem needs the pool at all.

use std::io::{self, Write};
use std::path::Path;

/// Whether files in `directory` can share blocks. Found by trying, with files that have no name.
pub fn has_reflink(directory: &Path) -> bool {
    let clone = || -> io::Result<()> {
        let mut original = tempfile::tempfile_in(directory)?;
        original.write_all(&[1; 4096])?;
        Ok(rustix::fs::ioctl_ficlone(tempfile::tempfile_in(directory)?, &original)?)
    };
    clone().is_ok()
}
