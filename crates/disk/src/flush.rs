//! Keeping the disk busy while something else is waited for.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

/// The flushing ends when this is dropped.
pub struct Flushing {
    _alive: Sender<()>,
}

/// Calls `flush` on another thread, again and again, each time after `pause`. This only gets work done
/// early, so nothing is reported: the caller's own sync must follow, and meets any failure.
pub fn keep_flushing(pause: Duration, flush: impl Fn() + Send + 'static) -> Flushing {
    let (alive, ended) = channel();
    let started = std::thread::Builder::new().name("flush".into()).spawn(move || {
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            flush();
        }
    });
    if let Err(error) = started {
        tracing::debug!(%error, "the flush waits for the sync");
    }
    Flushing { _alive: alive }
}
