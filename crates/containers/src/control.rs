//! The socket on which the process that runs a container serves other processes. A connection starts with
//! one [`Request`].

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use overply_disk::OrDiskError;
use rustix::event::{PollFd, PollFlags, poll};

use crate::{Container, Containers, Error, Result};

const SOCKET: &str = "control";
/// How long a container that counts as running may take to listen.
const START_PATIENCE: Duration = Duration::from_secs(3);
pub(crate) const RETRY_DELAY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(crate) enum Request {
    /// Until the connection closes. The answer is a byte.
    Pause,
    /// The connection goes to the runtime.
    Exec,
    /// The answer is the exit code, once the end is recorded.
    Wait,
    /// The connection closes once the signal is sent.
    Signal(u8),
}

impl Request {
    fn to_bytes(self) -> [u8; 2] {
        match self {
            Self::Pause => [b'p', 0],
            Self::Exec => [b'e', 0],
            Self::Wait => [b'w', 0],
            Self::Signal(number) => [b's', number],
        }
    }

    pub(crate) fn read(mut connection: &UnixStream) -> io::Result<Self> {
        let mut bytes = [0; 2];
        connection.read_exact(&mut bytes)?;
        match bytes {
            [b'p', _] => Ok(Self::Pause),
            [b'e', _] => Ok(Self::Exec),
            [b'w', _] => Ok(Self::Wait),
            [b's', number] => Ok(Self::Signal(number)),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

impl Containers<'_> {
    /// `None` if nobody listens.
    pub(crate) fn connect(&self, id: &str, request: Request) -> Result<Option<UnixStream>> {
        use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound};
        let connect = |path: &Path| {
            let mut connection = UnixStream::connect(path)?;
            connection.write_all(&request.to_bytes()).map(|()| connection)
        };
        match at_socket(&self.directory(id), connect) {
            Err(error)
                if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset | BrokenPipe) =>
            {
                Ok(None)
            }
            connected => Ok(Some(connected.or_cannot("reach the container", id)?)),
        }
    }

    /// Waits for a container that is just starting.
    pub(crate) fn connect_running(&self, container: &Container, request: Request) -> Result<UnixStream> {
        let (asked, mut is_running) = (Instant::now(), container.is_running());
        while is_running && asked.elapsed() < START_PATIENCE {
            if let Some(connection) = self.connect(&container.id, request)? {
                return Ok(connection);
            }
            std::thread::sleep(RETRY_DELAY);
            is_running = self.latest(container)?.is_some_and(|latest| latest.is_running());
        }
        Err(Error::NotRunning(container.name.clone()))
    }

    pub(crate) fn listen(&self, id: &str) -> Result<UnixListener> {
        let directory = self.directory(id);
        let listen = |path: &Path| {
            // If an earlier run's socket stays, binding says so.
            let _ = fs::remove_file(path);
            UnixListener::bind(path)
        };
        Ok(at_socket(&directory, listen).or_cannot("create a socket in", directory.display())?)
    }
}

/// Waits until `source` can be read, for `limit` at most. Gives false if `stop` can be read.
pub(crate) fn wait_for(source: impl AsFd, stop: &File, limit: Option<Duration>) -> bool {
    let mut polled = [PollFd::new(stop, PollFlags::IN), PollFd::new(&source, PollFlags::IN)];
    let limit = limit.and_then(|limit| limit.try_into().ok());
    rustix::io::retry_on_intr(|| poll(&mut polled, limit.as_ref())).is_ok() && polled[0].revents().is_empty()
}

/// Gives false, and at once, if `stop` can be read.
pub(crate) fn sleep_unless(stop: &File, time: Duration) -> bool {
    wait_for(stop, stop, Some(time))
}

/// A socket's path has room for only 107 bytes, so it goes through a descriptor of its directory.
fn at_socket<T>(directory: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let directory = File::open(directory)?;
    open(Path::new(&format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd())))
}
