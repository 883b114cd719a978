//! A thread that holds none of the process's descriptors.

use std::{io, panic, thread};

/// Runs `work` on a thread with a descriptor table of its own, which starts with the standard streams alone.
/// So `work` must neither use a descriptor from outside nor hand one out.
///
/// It is how a process uses a FUSE mount that it serves itself. A thread cannot be killed while its request
/// is being served, and the kernel gives the request up only when the device closes: a thread that shared
/// the device would wait for ever.
pub fn apart<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let alone = || {
        // A sandbox may refuse the call. The work is still right then, as long as nobody kills it.
        // SAFETY: the descriptors close only for this thread, which owns none and is lent none.
        unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_UNSHARE) };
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
        assert!(!apart(holds_file).unwrap());
        assert!(holds_file().unwrap());
    }
}
