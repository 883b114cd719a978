//! A private mount namespace, so that no mount outlives the process or shows on the host.

use std::io;

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::thread::UnshareFlags;

/// Moves the calling thread, and the threads that it starts later, into a new mount namespace.
pub fn enter_private() -> io::Result<()> {
    // SAFETY: only `FILES` can make unsharing unsound, by splitting the descriptor table.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
    // The host's unmounts still reach us, so we never keep its filesystems busy.
    Ok(mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}
