//! Staying awake between requests that follow each other closely.
//!
//! Waking a sleeping processor costs several times more than serving a request, above all in a virtual
//! machine. So after a reply the serving thread watches for the next request briefly before it sleeps.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

const WATCH: Duration = Duration::from_micros(150);
/// Each watch that was in vain doubles the replies to go without one, up to two to this power.
const MAX_MISSES: u32 = 8;

#[derive(Default)]
pub(crate) struct Pace {
    /// `None` with one processor, where watching would only keep the caller from running.
    device: Option<OwnedFd>,
    misses: AtomicU32,
    replies_to_skip: AtomicU32,
}

impl Pace {
    pub fn new(device: OwnedFd) -> Self {
        let several = std::thread::available_parallelism().is_ok_and(|count| count.get() > 1);
        Self { device: several.then_some(device), ..Self::default() }
    }

    pub fn linger(&self) {
        let Some(device) = &self.device else { return };
        if self.replies_to_skip.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            return;
        }
        let start = Instant::now();
        while poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&Timespec::default())) == Ok(0) {
            if start.elapsed() > WATCH {
                let misses = self.misses.load(Relaxed);
                self.misses.store((misses + 1).min(MAX_MISSES), Relaxed);
                self.replies_to_skip.store((1 << misses) - 1, Relaxed);
                return;
            }
        }
        self.misses.store(self.misses.load(Relaxed).saturating_sub(1), Relaxed);
    }
}
