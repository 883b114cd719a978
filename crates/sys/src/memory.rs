//! Giving freed memory back to the kernel, and running out of it.

use std::alloc::{GlobalAlloc, Layout, System};

/// The system's allocator. Where Rust would abort for lack of memory, it ends the process with an error.
pub struct Allocator;

// SAFETY: every call goes to `System` as it came, and gives its result or does not return.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

fn or_exit(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        exit_out_of_memory();
    }
    block
}

/// Mounts and containers end with the process, and the store survives an exit at any moment.
pub fn exit_out_of_memory() -> ! {
    const MESSAGE: &[u8] = b"error: out of memory\n";
    // SAFETY: the pointer and length are those of `MESSAGE`. Neither call allocates or takes a lock.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1)
    }
}

/// From now on a large block goes back to the kernel when it is freed. By default glibc learns to keep such
/// blocks, and so each outgrown buffer of each thread that compresses.
pub fn release_large_blocks() {
    // SAFETY: `mallopt` has no preconditions.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// Call it before threads start. By default each gets a heap of its own, whose free space no other can use.
pub fn limit_heaps(count: usize) {
    // SAFETY: `mallopt` has no preconditions.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, count.try_into().unwrap_or(0));
    }
}

/// glibc keeps what a thread frees for that thread, so phases that run on different threads would add up.
pub fn release_freed() {
    // SAFETY: `malloc_trim` has no preconditions, and touches no memory that is in use.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// For a process that mostly waits. Once more of its files is resident than waiting takes, this gives back what it
/// has freed, and unmaps its code and constants, which the kernel maps again on use.
pub fn release_for_idling() {
    const IDLE_FILE_KIB: u64 = 3000;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident = status.split_once("RssFile:").and_then(|(_, rest)| rest.split_whitespace().next());
    if resident.and_then(|kib| kib.parse::<u64>().ok()).is_none_or(|kib| kib <= IDLE_FILE_KIB) {
        return;
    }
    release_freed();
    for line in std::fs::read_to_string("/proc/self/maps").unwrap_or_default().lines() {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let address = |text| usize::from_str_radix(text, 16).ok();
        if let [range, "r-xp", _, _, _, path, ..] | [range, "r--p", "00000000", _, _, path, ..] = fields[..]
            && path.starts_with('/')
            && let Some((Some(start), Some(end))) =
                range.split_once('-').map(|(start, end)| (address(start), address(end)))
        {
            // SAFETY: code and the segment with a file's header are never written to, so they read the same
            // afterwards. That is not true of a later read-only segment, which the loader has relocated.
            unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_DONTNEED) };
        }
    }
}
