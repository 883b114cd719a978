//! What the serving threads share, and how a failure in one of them is kept for the caller.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{self, Arc};

use overply_tree::ContentReader;
use parking_lot::Mutex;
use rustix::io::Errno;

use crate::contents::Read;
use crate::error::{Answer, Fault};
use crate::id_view::Owners;
use crate::state::State;
use crate::{Durability, Layer, UnionError};

pub(crate) struct Server {
    /// `None` once the mount has ended. Poisoned by a panic, so that half a request never reaches the journal.
    state: sync::Mutex<Option<State>>,
    pub reader: Arc<dyn ContentReader + Send>,
    pub durability: Durability,
    /// How often the kernel has written out pages of shared mappings.
    pub mapped_writes: AtomicU64,
    directory_synced: AtomicBool,
    failure: Mutex<Option<UnionError>>,
}

impl Server {
    pub fn new(
        layer: &Layer,
        reader: Arc<dyn ContentReader + Send>,
        durability: Durability,
        owners: Owners,
    ) -> Result<Self, UnionError> {
        Ok(Self {
            state: sync::Mutex::new(Some(State::open(layer, durability, owners)?)),
            reader,
            durability,
            mapped_writes: AtomicU64::new(0),
            directory_synced: AtomicBool::new(false),
            failure: Mutex::new(None),
        })
    }

    /// Runs one request with the state to itself.
    pub fn serve<T>(&self, request: impl FnOnce(&mut State) -> Answer<T>) -> Result<T, Errno> {
        let mut state = self.state.lock().map_err(|_| self.fail(UnionError::Stopped))?;
        let state = state.as_mut().ok_or(Errno::NOTCONN)?;
        let answer = request(state);
        state.settle().map_err(|error| self.fail(error))?;
        answer.map_err(|fault| match fault {
            Fault::Refused(errno) => errno,
            Fault::Broken(error) => self.fail(error),
        })
    }

    pub fn read_lower(&self, mut read: Read) -> Result<Vec<u8>, Errno> {
        read.fill(&*self.reader).map_err(|error| self.fail(error))?;
        Ok(read.buffer)
    }

    /// Other requests go on while the disk works.
    pub fn sync(&self) -> Result<(), Errno> {
        let files = self.serve(|state| Ok(state.files_to_sync()))?;
        files.iter().try_for_each(|file| file.sync()).map_err(|error| self.fail(error))?;
        if let Some(file) = files.first().filter(|_| !self.directory_synced.load(Ordering::Acquire)) {
            file.sync_directory().map_err(|error| self.fail(error))?;
            self.directory_synced.store(true, Ordering::Release);
        }
        Ok(())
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
        let mut state =
            self.state.lock().ok().and_then(|mut state| state.take()).ok_or(UnionError::Stopped)?;
        let closed = state.close();
        self.failure.lock().take().map_or(closed, Err)?;
        Ok(state)
    }
}
