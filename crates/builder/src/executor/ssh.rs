//! A socket of the step's own that leads to an SSH agent, whose socket only its user may open.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;

use overply_disk::OrDiskError;

use crate::Result;

/// Stops accepting connections when dropped.
pub(crate) struct AgentRelay(UnixListener);

impl AgentRelay {
    pub fn start(socket: &Path, agent: PathBuf) -> Result<Self> {
        // A socket's address is short, and the store's path may not be.
        let directory = overply_disk::open_directory(socket.parent().unwrap_or(socket))?;
        let address = Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string());
        let start = || {
            let listener = UnixListener::bind(address.join(socket.file_name().unwrap_or_default()))?;
            let accepting = listener.try_clone()?;
            thread::Builder::new().spawn(move || {
                for client in accepting.incoming().map_while(Result::ok) {
                    let relayed = UnixStream::connect(&agent).and_then(|agent| {
                        forward(client.try_clone()?, agent.try_clone()?)?;
                        forward(agent, client)
                    });
                    if let Err(error) = relayed {
                        tracing::warn!(%error, "cannot reach the SSH agent {}", agent.display());
                    }
                }
            })?;
            Ok::<_, io::Error>(Self(listener))
        };
        Ok(start().or_cannot("listen on", socket.display())?)
    }
}

impl Drop for AgentRelay {
    fn drop(&mut self) {
        // This cannot fail on an open Unix socket.
        let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both);
    }
}

fn forward(mut from: UnixStream, mut to: UnixStream) -> io::Result<()> {
    let copy = move || {
        if let Err(error) = io::copy(&mut from, &mut to) {
            tracing::debug!(%error, "a connection to an SSH agent broke");
        }
        to.shutdown(Shutdown::Write)
    };
    thread::Builder::new().spawn(copy).map(drop)
}
