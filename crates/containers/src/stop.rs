//! Signalling containers, stopping them, and waiting for their end.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};

use crate::control::{RETRY_DELAY, Request};
use crate::signals::{KILL, TERM};
use crate::{Container, Containers, Error, Result, parse_signal};

/// A pipe in the container's directory. A byte in it ends the run.
const STOP_PIPE: &str = "stop";
const DEFAULT_TIMEOUT_SECONDS: i64 = 10;

/// Whatever is left out comes from the container.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stop {
    pub signal: Option<u8>,
    /// Seconds until it is killed. With a negative number it never is.
    pub timeout: Option<i64>,
}

pub(crate) enum End {
    Code(u8),
    Removed,
}

/// Waits for the end of one run of a container.
pub(crate) struct Waiter<'a> {
    containers: Containers<'a>,
    container: &'a Container,
    connection: Option<UnixStream>,
}

impl Containers<'_> {
    /// Gives the exit code, at once if the container is not running.
    pub fn wait(&self, name: &str) -> Result<u8> {
        match self.waiter(&self.find(name)?).wait(None)? {
            Some(End::Code(code)) => Ok(code),
            _ => Err(Error::NoSuchContainer(name.to_owned())),
        }
    }

    /// Returns once the container has ended. One that is not running is left alone.
    pub fn stop(&self, name: &str, stop: Stop) -> Result<()> {
        let container = self.find(name)?;
        let mut waiter = self.waiter(&container);
        let signal = match (stop.signal, &container.service.stop_signal) {
            (Some(signal), _) => signal,
            // Nothing has checked what an image asks for.
            (None, name) => name.as_deref().and_then(|name| parse_signal(name).ok()).unwrap_or(TERM),
        };
        let seconds = stop.timeout.or(container.service.stop_timeout).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if waiter.wait(Some(Duration::ZERO))?.is_some() {
            return Ok(());
        }
        let timeout = match self.connect_running(&container, Request::Signal(signal)) {
            Err(Error::NotRunning(_)) => Some(Duration::ZERO),
            sent => sent.map(|_| seconds.try_into().ok().map(Duration::from_secs))?,
        };
        if waiter.wait(timeout)?.is_none() { waiter.kill() } else { Ok(()) }
    }

    /// After SIGKILL, it returns once the container has ended.
    pub fn kill(&self, name: &str, signal: u8) -> Result<()> {
        let container = self.find(name)?;
        if signal == KILL && container.is_running() {
            return self.waiter(&container).kill();
        }
        // Whatever ends the connection, nothing is left to wait for.
        let _ = self.connect_running(&container, Request::Signal(signal))?.read(&mut [0]);
        Ok(())
    }

    pub(crate) fn waiter<'a>(&'a self, container: &'a Container) -> Waiter<'a> {
        Waiter { containers: *self, container, connection: None }
    }

    /// Asks the process that runs a container to kill it. Does nothing if that is not listening.
    pub(crate) fn request_stop(&self, id: &str) {
        let mut options = File::options();
        options.write(true).custom_flags(OFlags::NONBLOCK.bits() as i32);
        let pipe = options.open(self.directory(id).join(STOP_PIPE));
        if let Err(error) = pipe.and_then(|mut pipe| pipe.write_all(&[0])) {
            tracing::debug!(%error, id, "the container is not listening");
        }
    }
}

impl Waiter<'_> {
    /// `None` if it still runs after `limit`.
    pub(crate) fn wait(&mut self, limit: Option<Duration>) -> Result<Option<End>> {
        let (containers, id, asked) = (self.containers, &self.container.id, Instant::now());
        loop {
            let left = limit.map(|limit| limit.saturating_sub(asked.elapsed()));
            if self.connection.is_none() {
                self.connection = containers.connect(id, Request::Wait)?;
            }
            if let Some(connection) = &mut self.connection {
                let (mut code, timeout) = ([0], left.map(|left| left.max(Duration::from_micros(1))));
                match connection.set_read_timeout(timeout).and_then(|()| connection.read_exact(&mut code)) {
                    Ok(()) => return Ok(Some(End::Code(code[0]))),
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                    Err(_) => self.connection = None,
                }
            }
            // It is starting or ending, or the process that ran it was killed.
            match containers.latest(self.container)? {
                None => return Ok(Some(End::Removed)),
                Some(latest) if !latest.is_running() => {
                    if latest.state.finished().is_none() {
                        overply_runtime::wait_until_ended(&containers.directory(id))?;
                    }
                    return Ok(Some(End::Code(latest.state.exit_code().unwrap_or(0))));
                }
                Some(_) if left.is_some_and(|left| left.is_zero()) => return Ok(None),
                Some(_) => std::thread::sleep(RETRY_DELAY),
            }
        }
    }

    fn kill(&mut self) -> Result<()> {
        let mut limit = Duration::ZERO;
        while self.wait(Some(limit))?.is_none() {
            self.containers.request_stop(&self.container.id);
            limit = 10 * RETRY_DELAY;
        }
        Ok(())
    }
}

pub(crate) fn open_stop_pipe(directory: &Path) -> io::Result<File> {
    let path = directory.join(STOP_PIPE);
    fs::create_dir_all(directory)?;
    if !path.exists() {
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, Mode::RUSR | Mode::WUSR)?;
    }
    File::options().read(true).write(true).open(path)
}
