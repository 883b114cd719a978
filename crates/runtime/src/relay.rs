//! Moving input, output and signals between the caller and a running container.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::consts::{SIGINT, SIGKILL, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

use crate::cancel::{Cancel, hang_up};
use crate::process::Process;
use crate::protocol::{self, Report, STARTED, TERMINAL};
use crate::spec::Exit;
use crate::terminal;

const BUFFER_SIZE: usize = 64 * 1024;
/// Once the container has been asked to end, a reader that takes nothing for this long counts as gone.
const STALL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// How long a command whose reader is gone has to end by itself.
const GRACE: Duration = Duration::from_secs(2);
/// What a joined command leaves running may hold its output open. Once the command has ended, that output is
/// waited for this long, and then read for as long as it may still be the command's own: the most that a pipe holds.
const LINGER: Duration = Duration::from_secs(1);
const PIPE_CAPACITY: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Where the command's input and output go. It never gets the caller's own descriptors.
pub enum Stdio<'a> {
    /// No input; output goes to the callback as it comes, on the calling thread.
    Capture(&'a mut dyn FnMut(Stream, &[u8])),
    /// This process's output, and its input if `stdin`. From then on this process no longer dies of SIGINT,
    /// SIGTERM and the like: while the command runs, they go to it.
    Inherit { stdin: bool },
    /// Like `Inherit`, through a terminal of the container's own that follows the size of ours.
    Terminal { stdin: bool },
    /// Only the observer sees the output. The input is a pipe; with a terminal, nothing is ever typed.
    Observed { input: Option<PipeReader>, terminal: bool },
}

/// What an observer learns, on the calling thread.
pub enum Event<'a> {
    /// The container's command has started. One that ends at once may give none.
    Started(Process),
    Output(Stream, &'a [u8]),
}

/// The caller's hold on a running container.
pub(crate) struct Link {
    pub socket: Arc<UnixStream>,
    pub terminal: OnceLock<File>,
    pub cancel: Cancel,
    /// How many times SIGINT or SIGTERM has come.
    requests_to_end: AtomicU32,
    no_thread: OnceLock<io::Error>,
}

impl Link {
    pub(crate) fn new(socket: UnixStream, cancel: &Cancel) -> Self {
        Self {
            socket: Arc::new(socket),
            terminal: OnceLock::new(),
            cancel: cancel.clone(),
            requests_to_end: 0.into(),
            no_thread: OnceLock::new(),
        }
    }

    /// Starts a thread that serves the container. If that fails, the container is killed and `relay` says why.
    pub(crate) fn spawn<'scope, T: Send + 'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() -> T + Send + 'scope,
    ) {
        if let Err(error) = thread::Builder::new().spawn_scoped(scope, work) {
            self.no_thread.get_or_init(|| error);
            hang_up(&self.socket);
        }
    }

    /// Passes output on until every source has ended, and gives the report. Nobody else could watch a command
    /// whose reader is gone, so that one is ended.
    pub(crate) fn relay(
        &self,
        pipes: [PipeReader; 2],
        mut stdio: Stdio<'_>,
        on_terminal: impl Fn(File),
        observer: &mut dyn FnMut(Event<'_>),
    ) -> io::Result<Option<Report>> {
        let [stdout, stderr] = pipes.map(|pipe| File::from(OwnedFd::from(pipe)));
        let mut outputs = vec![(Stream::Stdout, stdout), (Stream::Stderr, stderr)];
        let mut socket = Some(&*self.socket);
        let mut reports = Vec::new();
        let mut buffer = vec![0; BUFFER_SIZE];
        let mut lost: Option<(io::Error, Instant)> = None;
        let (mut deadline, mut late_bytes) = (None::<Instant>, 0);
        while socket.is_some() || !outputs.is_empty() {
            let sources = outputs.iter().map(|(_, file)| file.as_fd()).chain(socket.map(AsFd::as_fd));
            let mut polled: Vec<_> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let limit = left.and_then(|left| left.try_into().ok()).or(lost.as_ref().map(|_| STALL));
            let count = rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, limit.as_ref()))?;
            let is_late = left.is_some_and(|left| left.is_zero());
            if is_late && (count == 0 || late_bytes > 2 * PIPE_CAPACITY) {
                break;
            }
            if lost.as_ref().is_some_and(|(_, since)| since.elapsed() >= GRACE) {
                hang_up(&self.socket);
            }
            let ready: Vec<bool> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
            let mut ready = ready.into_iter();
            // Dropping a pipe whose reader downstream has gone gives the command its own SIGPIPE.
            outputs.retain_mut(|(stream, file)| {
                ready.next() != Some(true)
                    || match file.read(&mut buffer) {
                        Ok(0) => false,
                        Ok(count) => {
                            late_bytes += if is_late { count } else { 0 };
                            observer(Event::Output(*stream, &buffer[..count]));
                            let Err(error) = self.deliver(&mut stdio, *stream, &buffer[..count]) else {
                                return true;
                            };
                            lost.get_or_insert_with(|| {
                                self.signal(SIGTERM);
                                (error, Instant::now())
                            });
                            false
                        }
                        Err(error) => is_transient(&error),
                    }
            });
            if let (Some(open), Some(true)) = (socket, ready.next()) {
                match protocol::receive(open, &mut buffer) {
                    Ok((count, Some(process))) if buffer[..count] == [STARTED] && reports.is_empty() => {
                        observer(Event::Started(Process(process)));
                    }
                    Ok((count, Some(master)))
                        if let Some(earlier) = buffer[..count].strip_suffix(TERMINAL) =>
                    {
                        reports.extend_from_slice(earlier);
                        outputs.push((Stream::Stdout, master.try_clone()?.into()));
                        on_terminal(master.into());
                    }
                    Ok((0, None)) | Err(_) => (socket, deadline) = (None, Some(Instant::now() + LINGER)),
                    Ok((count, _)) => reports.extend_from_slice(&buffer[..count]),
                }
            }
        }
        if let Some(error) = self.no_thread.get() {
            return Err(io::Error::other(format!("cannot start a thread: {error}")));
        }
        match (lost, protocol::parse_reports(&reports)) {
            (Some((error, _)), _) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            // Docker's client gives 1 for a broken pipe.
            (Some(_), Some(Ok(Exit::Signal(signal)))) if i32::from(signal) == SIGKILL => {
                Ok(Some(Ok(Exit::Code(1))))
            }
            (_, report) => Ok(report),
        }
    }

    fn deliver(&self, stdio: &mut Stdio<'_>, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        match (stdio, stream) {
            (Stdio::Capture(callback), _) => {
                callback(stream, bytes);
                Ok(())
            }
            (Stdio::Observed { .. }, _) => Ok(()),
            (_, Stream::Stdout) => self.write_output(io::stdout().as_fd(), bytes),
            (_, Stream::Stderr) => self.write_output(io::stderr().as_fd(), bytes),
        }
    }

    /// Our output is shared with other processes, so it must stay blocking. A write that blocks could not be
    /// given up, so each is no larger than what a ready pipe is sure to take. A file always takes all.
    fn write_output(&self, fd: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
        let limit = if rustix::fs::tell(fd).is_ok() { BUFFER_SIZE } else { rustix::pipe::PIPE_BUF };
        while !bytes.is_empty() {
            let mut polled = [PollFd::from_borrowed_fd(fd, PollFlags::OUT)];
            if rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, Some(&STALL)))? > 0 {
                bytes = &bytes[write_some(fd, &bytes[..bytes.len().min(limit)])?..];
            } else if self.requests_to_end.load(Ordering::Relaxed) > 0 || self.cancel.is_cancelled() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
        }
        Ok(())
    }

    pub(crate) fn forward_signals(&self, mut signals: Signals) {
        // The first process of a container ignores what it does not handle, so insisting kills it.
        const REQUESTS_BEFORE_KILL: u32 = 3;
        for signal in &mut signals {
            self.requests_to_end.fetch_add(matches!(signal, SIGINT | SIGTERM).into(), Ordering::Relaxed);
            match (signal, self.terminal.get()) {
                (SIGWINCH, Some(master)) => terminal::resize(master, terminal::size()),
                _ if self.requests_to_end.load(Ordering::Relaxed) >= REQUESTS_BEFORE_KILL => {
                    hang_up(&self.socket)
                }
                _ => self.signal(signal),
            }
        }
    }

    fn signal(&self, signal: i32) {
        if let Err(error) = (&*self.socket).write_all(&[signal as u8]) {
            tracing::debug!(%error, signal, "cannot pass a signal to the container");
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock)
}

/// Copies our standard input until it or the container ends.
pub(crate) fn copy_input(destination: BorrowedFd<'_>, ended: &PipeReader) -> io::Result<()> {
    // A command that never reads must not keep this thread in `write`.
    rustix::io::ioctl_fionbio(destination, true)?;
    let mut buffer = vec![0; BUFFER_SIZE];
    loop {
        wait_for(io::stdin().as_fd(), PollFlags::IN, ended)?;
        let mut bytes = match rustix::io::read(io::stdin(), &mut buffer).map_err(io::Error::from) {
            Ok(0) => return Ok(()),
            Ok(count) => &buffer[..count],
            Err(error) if is_transient(&error) => continue,
            Err(error) => return Err(error),
        };
        while !bytes.is_empty() {
            wait_for(destination, PollFlags::OUT, ended)?;
            bytes = &bytes[write_some(destination, bytes)?..];
        }
    }
}

fn write_some(fd: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    match rustix::io::write(fd, bytes).map_err(io::Error::from) {
        Err(error) if is_transient(&error) => Ok(0),
        result => result,
    }
}

/// Waits until `fd` is ready, and fails once the writer of `ended` is closed.
fn wait_for(fd: BorrowedFd<'_>, events: PollFlags, ended: &PipeReader) -> io::Result<()> {
    let mut polled = [PollFd::from_borrowed_fd(fd, events), PollFd::new(ended, PollFlags::IN)];
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
    if polled[1].revents().is_empty() { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
}
