//! Giving freed memory back to the kernel.

/// glibc keeps what a thread frees for that thread, so phases that run on different threads would add up.
pub fn release_freed() {
    // SAFETY: `malloc_trim` has no preconditions, and touches no memory that is in use.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
