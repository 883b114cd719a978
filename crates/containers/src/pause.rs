//! Pausing a container for another process. The process that runs the container does it, for as long as the
//! other keeps a socket open: so however that one ends, the container goes on.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use overply_store::{Mounted, NamedLock};

use crate::control::{RETRY_DELAY, Request, wait_for};
use crate::processes::Stopped;
use crate::{Container, Containers, Error, Result};

/// The process that runs the container may itself be suspended.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSED: u8 = 1;
/// A container without a process is about to start, or else has ended.
const START_POLLS: usize = 200;

/// While it lasts, the container neither runs nor starts.
pub(crate) struct Paused {
    _connection: Option<UnixStream>,
    _lock: NamedLock,
}

impl Containers<'_> {
    pub(crate) fn pause(&self, container: &Container) -> Result<Paused> {
        let lock = self.lock_pauses(&container.id)?;
        let connection = self.connect(&container.id, Request::Pause)?;
        let ask = |mut connection: &UnixStream| {
            let mut answer = [0];
            connection.set_read_timeout(Some(PATIENCE))?;
            connection.read_exact(&mut answer).map(|()| answer[0])
        };
        match connection.as_ref().map(ask) {
            Some(Ok(PAUSED)) => {}
            Some(Ok(_)) => return Err(Error::NotPaused(container.name.clone())),
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {
                return Err(Error::NotPaused(container.name.clone()));
            }
            // The container has ended, or is ending.
            _ => overply_runtime::wait_until_ended(&self.directory(&container.id))?,
        }
        Ok(Paused { _connection: connection, _lock: lock })
    }

    /// Whoever starts a container holds this until it listens for requests.
    pub(crate) fn lock_pauses(&self, id: &str) -> Result<NamedLock> {
        Ok(self.store.lock(&format!("pause {id}"))?)
    }
}

/// Pauses this process's container until `connection` closes or `stop` can be read.
pub(crate) fn hold(mut connection: UnixStream, stop: &File, mounted: &Mounted) -> io::Result<()> {
    let mut stopped = Stopped::default();
    let mut pause = || {
        for _ in 0..START_POLLS {
            if stopped.add_all()? || !wait_for(&connection, stop, Some(RETRY_DELAY)) {
                break;
            }
        }
        mounted.write_out()
    };
    let outcome = pause().inspect_err(|error| tracing::warn!(%error, "the container cannot be paused"));
    connection.write_all(&[if outcome.is_ok() { PAUSED } else { 0 }])?;
    wait_for(&connection, stop, None);
    Ok(())
}
