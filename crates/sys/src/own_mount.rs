//! Using a FUSE mount that this process serves itself.
//!
//! A thread cannot be killed while its request is being served, and the kernel gives the request up only when
//! the device closes: a thread that shared the device would wait for ever. So the calls here run on a thread
//! with a descriptor table of its own. Any other work on such a mount belongs in a child process.

use std::fs::File;
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, panic, ptr, thread};

/// Has the kernel write out the dirty pages of the mount at `root`. Each write that is served raises `writes`.
pub fn drain(root: &Path, writes: &AtomicU64) -> io::Result<()> {
    let work = || {
        let root = File::open(root)?;
        rustix::fs::syncfs(&root)?;
        // On FUSE that does not wait, nor does `munmap` before Linux 6.16, and unmounting drops what is
        // queued. Requests come in order, and the reply to a write queues the next one: so none is left
        // once two round trips have passed without any.
        loop {
            let before = writes.load(Ordering::SeqCst);
            for _ in 0..2 {
                rustix::fs::fstatvfs(&root)?;
            }
            if writes.load(Ordering::SeqCst) == before {
                return Ok(());
            }
        }
    };
    // SAFETY: `work` opens its one descriptor and closes it.
    unsafe { apart(work) }
}

/// Runs `work` on a thread whose descriptor table starts with the standard streams alone.
///
/// # Safety
/// `work` must neither use a descriptor from outside nor hand one out, not even through a static.
unsafe fn apart<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let alone = || {
        let mut signals = MaybeUninit::uninit();
        // SAFETY: the set is filled before it is read. The descriptors close only for this thread, where the
        // caller vouches for `work`, and where no signal handler can run and write to its pipe.
        unsafe {
            libc::sigfillset(signals.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), ptr::null_mut());
            // A sandbox may refuse the call. The work is still right then, as long as nobody kills it.
            libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_UNSHARE);
        }
        work()
    };
    thread::scope(|scope| {
        thread::Builder::new()
            .spawn_scoped(scope, alone)?
            .join()
            .unwrap_or_else(|why| panic::resume_unwind(why))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_thread_lacks_what_the_process_keeps() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let holds_file = || {
            let mut open = std::fs::read_dir("/proc/thread-self/fd")?.flatten();
            Ok(open.any(|entry| std::fs::read_link(entry.path()).is_ok_and(|path| path == file.path())))
        };
        // SAFETY: the closure uses the file's name, not its descriptor.
        assert!(!unsafe { apart(holds_file) }.unwrap());
        assert!(holds_file().unwrap());
    }
}
