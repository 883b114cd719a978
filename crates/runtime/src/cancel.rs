//! Stopping containers from another thread.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Kills every container that runs, or will run, with this value or a clone of it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    cancelled: bool,
    sockets: Vec<Weak<UnixStream>>,
}

impl Cancel {
    pub fn cancel(&self) {
        let mut state = self.0.lock();
        state.cancelled = true;
        state.sockets.drain(..).filter_map(|socket| socket.upgrade()).for_each(|socket| hang_up(&socket));
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.lock().cancelled
    }

    pub(crate) fn watch(&self, socket: &Arc<UnixStream>) {
        let mut state = self.0.lock();
        if state.cancelled {
            hang_up(socket);
        }
        state.sockets.retain(|socket| socket.strong_count() > 0);
        state.sockets.push(Arc::downgrade(socket));
    }
}

/// The supervisor kills the container at the end of its input.
pub(crate) fn hang_up(socket: &UnixStream) {
    // It fails only if the other end is gone already.
    let _ = socket.shutdown(Shutdown::Write);
}
