//! Pausing a container for another process. The process that runs the container does it, for as long as the
//! other keeps a socket open: so however that one ends, the container goes on.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use overply_disk::OrDiskError;
use overply_store::{Mounted, NamedLock};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::processes::Stopped;
use crate::{Container, Containers, Error, Result};

const SOCKET: &str = "pause";
/// The process that runs the container may itself be suspended.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSED: u8 = 1;
/// A container without a process is about to start, or else has ended.
const START_POLLS: usize = 200;
const START_POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

/// While it lasts, the container neither runs nor starts.
pub(crate) struct Paused {
    _connection: Option<UnixStream>,
    _lock: NamedLock,
}

impl Containers<'_> {
    pub(crate) fn pause(&self, container: &Container) -> Result<Paused> {
        let (lock, directory) = (self.lock_pauses(&container.id)?, self.directory(&container.id));
        let mut connection = match at_socket(&directory, |path| UnixStream::connect(path)) {
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) =>
            {
                return Ok(Paused { _connection: None, _lock: lock });
            }
            connected => connected.or_cannot("pause", &container.name)?,
        };
        let mut answer = [0];
        match connection.set_read_timeout(Some(PATIENCE)).and_then(|()| connection.read_exact(&mut answer)) {
            Ok(()) if answer == [PAUSED] => {}
            // The container is ending.
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                overply_runtime::wait_until_ended(&directory)?
            }
            _ => return Err(Error::NotPaused(container.name.clone())),
        }
        Ok(Paused { _connection: Some(connection), _lock: lock })
    }

    /// Waits for the end of a pause that began while the container was not running.
    pub(crate) fn listen_for_pauses(&self, id: &str) -> Result<UnixListener> {
        let (_lock, directory) = (self.lock_pauses(id)?, self.directory(id));
        let listen = |path: &Path| {
            // If an earlier run's socket stays, binding says so.
            let _ = fs::remove_file(path);
            UnixListener::bind(path)
        };
        Ok(at_socket(&directory, listen).or_cannot("create a socket in", directory.display())?)
    }

    fn lock_pauses(&self, id: &str) -> Result<NamedLock> {
        Ok(self.store.lock(&format!("pause {id}"))?)
    }
}

/// Pauses this process's container on request, until `stop` can be read.
pub(crate) fn serve(requests: &UnixListener, stop: &File, mounted: &Mounted) {
    let answer = || {
        let (mut connection, _) = requests.accept()?;
        let mut stopped = Stopped::default();
        let mut pause = || {
            for _ in 0..START_POLLS {
                if stopped.add_all()? || !wait_for(&connection, stop, Some(&START_POLL)) {
                    break;
                }
            }
            mounted.write_out()
        };
        let outcome = pause().inspect_err(|error| tracing::warn!(%error, "the container cannot be paused"));
        connection.write_all(&[if outcome.is_ok() { PAUSED } else { 0 }])?;
        wait_for(&connection, stop, None);
        io::Result::Ok(())
    };
    while wait_for(requests, stop, None) {
        if let Err(error) = answer() {
            tracing::debug!(%error, "whoever asked for a pause has gone");
        }
    }
}

/// Gives false if `stop` can be read.
fn wait_for(source: impl AsFd, stop: &File, limit: Option<&Timespec>) -> bool {
    let mut polled = [PollFd::new(stop, PollFlags::IN), PollFd::new(&source, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut polled, limit)).is_ok() && polled[0].revents().is_empty()
}

/// A socket's path has room for only 107 bytes, so it goes through a descriptor of its directory.
fn at_socket<T>(directory: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let directory = File::open(directory)?;
    open(Path::new(&format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd())))
}
