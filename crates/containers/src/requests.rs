//! Answering the control socket, in the process that runs the container.

use std::fs::File;
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::OnceLock;
use std::time::Duration;

use overply_runtime::{Process, Runtime};
use overply_store::Mounted;

use crate::control::{Request, sleep_unless, wait_for};
use crate::pause;

const START_POLL: Duration = Duration::from_millis(1);

/// Serves one request at a time, so nothing enters a paused container, until `stop` can be read. Gives the
/// connections that wait for the exit code.
pub(crate) fn serve(
    listener: UnixListener,
    stop: &File,
    mounted: &Mounted,
    first: &OnceLock<Process>,
) -> Vec<UnixStream> {
    let mut waiters: Vec<UnixStream> = Vec::new();
    let started = || {
        while first.get().is_none() && sleep_unless(stop, START_POLL) {}
        first.get().ok_or(io::ErrorKind::NotFound)
    };
    let mut answer = || {
        let (connection, _) = listener.accept()?;
        if !wait_for(&connection, stop, None) {
            return Ok(());
        }
        match Request::read(&connection)? {
            Request::Pause => pause::hold(connection, stop, mounted),
            Request::Signal(number) => started()?.signal(number.into()),
            Request::Exec => {
                let mut joiner =
                    Runtime::default().admit(started()?, connection).map_err(io::Error::other)?;
                std::thread::Builder::new().spawn(move || joiner.wait()).map(drop)
            }
            Request::Wait => {
                // An empty write tells whether the other end is still there.
                waiters.retain(|waiter| {
                    rustix::net::send(waiter, &[], rustix::net::SendFlags::NOSIGNAL).is_ok()
                });
                waiters.push(connection);
                Ok(())
            }
        }
    };
    while wait_for(&listener, stop, None) {
        if let Err(error) = answer() {
            tracing::debug!(%error, "a request to the container has failed");
        }
    }
    waiters
}
