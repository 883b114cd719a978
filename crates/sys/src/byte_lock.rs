//! Locks on single bytes of a file. They belong to the open file, and end with its last descriptor.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Shared,
    Exclusive,
}

/// Waits for the lock on `byte`.
pub fn lock(file: &File, byte: u64, sharing: Sharing) -> io::Result<()> {
    loop {
        match request(file, libc::F_OFD_SETLKW, byte, lock_type(sharing)) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Gives `false` if another open file holds `byte`.
pub fn try_lock(file: &File, byte: u64, sharing: Sharing) -> io::Result<bool> {
    match request(file, libc::F_OFD_SETLK, byte, lock_type(sharing)) {
        Ok(()) => Ok(true),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        Err(error) => Err(error),
    }
}

pub fn unlock(file: &File, byte: u64) -> io::Result<()> {
    request(file, libc::F_OFD_SETLK, byte, libc::F_UNLCK)
}

fn lock_type(sharing: Sharing) -> libc::c_int {
    match sharing {
        Sharing::Shared => libc::F_RDLCK,
        Sharing::Exclusive => libc::F_WRLCK,
    }
}

fn request(file: &File, command: libc::c_int, byte: u64, lock_type: libc::c_int) -> io::Result<()> {
    // SAFETY: `flock` is plain data, for which all zeros is a valid value.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    range.l_type = lock_type as libc::c_short;
    range.l_whence = libc::SEEK_SET as libc::c_short;
    range.l_start = byte.try_into().map_err(|_| io::ErrorKind::InvalidInput)?;
    range.l_len = 1;
    // SAFETY: the descriptor is open, and `range` outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw const range) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
