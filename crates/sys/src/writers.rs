//! Whether anyone could be writing to a file.

use std::fs::File;
use std::os::fd::AsRawFd;

use linux_raw_sys::general::F_SETSIG;

/// True only if no process has `file` open or mapped for writing. It must be open for reading alone.
///
/// The kernel grants a read lease on just that condition, to the file's owner or to root.
pub fn has_none(file: &File) -> bool {
    // SAFETY: the descriptor is open, and these commands take an integer.
    let control = |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) } == 0;
    // A writer that comes during the lease sets off a signal. SIGIO would end us, and SIGURG is ignored.
    control(F_SETSIG.cast_signed(), libc::SIGURG)
        && control(libc::F_SETLEASE, libc::F_RDLCK)
        && control(libc::F_SETLEASE, libc::F_UNLCK)
}
