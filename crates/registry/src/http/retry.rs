//! Trying again after faults that tend to pass.

use std::time::Duration;

use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A server that asks for more, as with a used-up daily quota, gets its error shown at once.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// The attempts that one operation has left.
#[derive(Clone, Copy)]
pub(crate) struct Retry {
    allowed: u32,
    used: u32,
}

impl Retry {
    pub(super) fn new(allowed: u32) -> Self {
        Self { allowed, used: 0 }
    }

    pub(crate) fn run<T>(mut self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(error) => self.wait_after(error)?,
            }
        }
    }

    /// Sleeps until the next attempt, or hands `error` back if there is to be none.
    pub(super) fn wait_after(&mut self, error: Error) -> Result<()> {
        let Some(pause) = self.pause_after(&error) else { return Err(error) };
        self.used += 1;
        tracing::debug!("retry {} of {} in {pause:?}: {error}", self.used, self.allowed);
        std::thread::sleep(pause);
        Ok(())
    }

    pub(super) fn reset(&mut self) {
        self.used = 0;
    }

    fn pause_after(&self, error: &Error) -> Option<Duration> {
        match error {
            _ if !error.is_transient() || self.used >= self.allowed => None,
            Error::Status { retry_after: Some(pause), .. } => {
                (*pause <= LONGEST_RETRY_AFTER).then_some(*pause)
            }
            _ => Some((FIRST_PAUSE * (1 << self.used.min(16))).min(LONGEST_PAUSE)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pause(used: u32, status: u16, retry_after: Option<u64>) -> Option<Duration> {
        let retry_after = retry_after.map(Duration::from_secs);
        let error = Error::Status { url: String::new(), status, message: String::new(), retry_after };
        Retry { allowed: 3, used }.pause_after(&error)
    }

    #[test]
    fn pauses_double_until_the_attempts_run_out() {
        assert_eq!(pause(0, 503, None), Some(FIRST_PAUSE));
        assert_eq!(pause(2, 503, None), Some(FIRST_PAUSE * 4));
        assert_eq!(pause(3, 503, None), None);
        assert_eq!(pause(0, 404, None), None);
    }

    #[test]
    fn retry_after_is_honoured_within_reason() {
        assert_eq!(pause(0, 429, Some(7)), Some(Duration::from_secs(7)));
        assert_eq!(pause(0, 429, Some(21_600)), None);
    }
}
