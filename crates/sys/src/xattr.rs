//! Extended attributes of a directory's entry. Symlinks are not followed and devices not opened.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use linux_raw_sys::general::__NR_listxattrat;
use rustix::fs::XattrFlags;
use rustix::io::{Errno, Result};

/// The kernel's limit for a value, and for the list of names.
const MAX_BYTES: usize = 65_536;

/// The call came with Linux 6.13.
static HAS_LISTXATTRAT: AtomicBool = AtomicBool::new(true);

/// The attribute names; none on a filesystem without attributes.
pub fn list(directory: BorrowedFd<'_>, name: &CStr) -> Result<Vec<Vec<u8>>> {
    let names = match read_growing(|buffer| list_into(directory, name, buffer)) {
        Err(Errno::OPNOTSUPP) => return Ok(Vec::new()),
        result => result?,
    };
    Ok(names.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(<[u8]>::to_vec).collect())
}

pub fn get(directory: BorrowedFd<'_>, name: &CStr, attribute: &[u8]) -> Result<Vec<u8>> {
    let path = through_proc(directory, name.to_bytes());
    read_growing(|buffer| rustix::fs::lgetxattr(&*path, attribute, buffer))
}

pub fn set(directory: BorrowedFd<'_>, name: &[u8], attribute: &[u8], value: &[u8]) -> Result<()> {
    rustix::fs::lsetxattr(through_proc(directory, name), attribute, value, XattrFlags::empty())
}

fn list_into(directory: BorrowedFd<'_>, name: &CStr, buffer: &mut [u8]) -> Result<usize> {
    if HAS_LISTXATTRAT.load(Ordering::Relaxed) {
        let (descriptor, flags) = (directory.as_raw_fd(), libc::AT_SYMLINK_NOFOLLOW);
        // SAFETY: the descriptor is open, `name` ends in NUL, and the kernel stays within the length.
        let length = unsafe {
            libc::syscall(
                __NR_listxattrat.into(),
                descriptor,
                name.as_ptr(),
                flags,
                buffer.as_mut_ptr(),
                buffer.len(),
            )
        };
        if let Ok(length) = usize::try_from(length) {
            return Ok(length);
        }
        match Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::NOSYS) {
            // Seccomp filters answer unknown calls with either.
            Errno::NOSYS | Errno::PERM => HAS_LISTXATTRAT.store(false, Ordering::Relaxed),
            other => return Err(other),
        }
    }
    rustix::fs::llistxattr(through_proc(directory, name.to_bytes()), buffer)
}

fn through_proc(directory: BorrowedFd<'_>, name: &[u8]) -> Vec<u8> {
    [format!("/proc/self/fd/{}/", directory.as_raw_fd()).as_bytes(), name].concat()
}

fn read_growing(read: impl Fn(&mut [u8]) -> Result<usize>) -> Result<Vec<u8>> {
    let mut small = [0; 384];
    match read(&mut small) {
        Err(Errno::RANGE) => {
            let mut large = vec![0; MAX_BYTES];
            let length = read(&mut large)?;
            large.truncate(length);
            Ok(large)
        }
        result => Ok(small[..result?].to_vec()),
    }
}
