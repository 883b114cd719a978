//! What the serving threads share, and how a failure in one of them is kept for the caller.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{self, Arc};

use overply_tree::ContentReader;
use parking_lot::Mutex;
use rustix::io::Errno;

use crate::contents::Read;
use crate::error::{Answer, Fault};
use crate::state::State;
use crate::{Durability, UnionError};

pub(crate) struct Server {
    /// `None` once the mount has ended. Poisoned by a panic, so that half a request never reaches the journal.
    state: sync::Mutex<Option<State>>,
    pub reader: Arc<dyn ContentReader + Send>,
    pub durability: Durability,
    /// How often the kernel has written out pages of shared mappings.
    pub mapped_writes: AtomicU64,
    /// Held during a sync, because the host tells only one caller of a failure. Taken before the state.
    pub syncs: Mutex<Syncs>,
    /// Whether the last request left a long journal, or space to give back.
    pub wants_sync: AtomicBool,
    failure: Mutex<Option<UnionError>>,
}

#[derive(Default)]
pub(crate) struct Syncs {
    pub directory_is_synced: bool,
    pub last_has_failed: bool,
}

impl Server {
    pub fn new(state: State, reader: Arc<dyn ContentReader + Send>, durability: Durability) -> Self {
        let (mapped_writes, syncs, wants_sync, failure) = Default::default();
        Self { state: Some(state).into(), reader, durability, mapped_writes, syncs, wants_sync, failure }
    }

    /// Runs one request with the state to itself.
    pub fn serve<T>(&self, request: impl FnOnce(&mut State) -> Answer<T>) -> Result<T, Errno> {
        let mut state = self.state.lock().map_err(|_| self.fail(UnionError::Stopped))?;
        let state = state.as_mut().ok_or(Errno::NOTCONN)?;
        let answer = request(state).map_err(|fault| match fault {
            Fault::Refused(errno) => errno,
            Fault::Broken(error) => self.fail(error),
        });
        // The request has happened, and the kernel must know. The journal keeps what it could not write,
        // and until it can, syncs and further changes fail.
        if let Err(error) = state.settle() {
            self.fail(error);
        }
        state.needs_space |= matches!(answer, Err(Errno::NOSPC | Errno::DQUOT));
        self.wants_sync.store(state.journal.wants_rewriting() || state.wants_reclaiming(), Relaxed);
        answer
    }

    pub fn read_lower(&self, mut read: Read) -> Result<Vec<u8>, Errno> {
        read.fill(&*self.reader).map_err(|error| self.fail(error))?;
        Ok(read.buffer)
    }

    /// Keeps the first failure, and gives what to tell the process that met it.
    pub fn fail(&self, error: UnionError) -> Errno {
        let errno = match &error {
            UnionError::Io { source, .. } => Errno::from_io_error(source),
            _ => None,
        };
        self.failure.lock().get_or_insert(error);
        errno.filter(|errno| [Errno::NOSPC, Errno::DQUOT].contains(errno)).unwrap_or(Errno::IO)
    }

    /// Ends the service. Gives the first failure, if there ever was one.
    pub fn close(&self) -> Result<State, UnionError> {
        let _no_sync = self.syncs.lock();
        let mut state =
            self.state.lock().ok().and_then(|mut state| state.take()).ok_or(UnionError::Stopped)?;
        let closed = state.journal.close();
        // A child between fork and exec would otherwise keep the lock for a moment.
        let unlocked = state.data.host.file.unlock().map_err(UnionError::io("unlock", &state.data.host.path));
        self.failure.lock().take().map_or(closed.and(unlocked), Err)?;
        Ok(state)
    }
}
