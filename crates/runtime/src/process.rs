//! The first process of a running container, as its caller holds it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

/// A pidfd, which never comes to mean another process.
pub struct Process(pub(crate) OwnedFd);

impl Process {
    /// Its number in /proc, unless it has ended.
    pub fn id(&self) -> Option<u32> {
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", self.0.as_raw_fd())).ok()?;
        info.lines().find_map(|line| line.strip_prefix("Pid:"))?.trim().parse().ok()
    }

    pub fn signal(&self, signal: i32) -> io::Result<()> {
        overply_sys::process::send_signal(self.0.as_fd(), signal)
    }
}
