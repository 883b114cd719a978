//! The caller's side: starts the helper, then moves input, output and signals until the container ends.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use rustix::event::{PollFd, PollFlags};
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;

use crate::cancel::{Cancel, hang_up};
use crate::error::{Context, Error, Result};
use crate::protocol::{self, HELPER_NAME, Request};
use crate::spec::{Exit, Spec};
use crate::terminal;

const FORWARDED_SIGNALS: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];
const BUFFER_SIZE: usize = 64 * 1024;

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
}

/// Starts containers.
#[derive(Clone, Debug)]
pub struct Runtime {
    helper: PathBuf,
}

impl Default for Runtime {
    /// Uses the running binary, whose `main` must begin with `enter_if_helper`.
    fn default() -> Self {
        Self::with_helper("/proc/self/exe")
    }
}

impl Runtime {
    /// Uses another binary whose `main` begins with `enter_if_helper`.
    pub fn with_helper(helper: impl Into<PathBuf>) -> Self {
        Self { helper: helper.into() }
    }

    /// Runs the command to its end. Afterwards no process, cgroup or mount point of it remains.
    pub fn run(&self, spec: &Spec, stdio: Stdio<'_>, cancel: &Cancel) -> Result<Exit> {
        let (attached, wants_terminal, wants_input) = match stdio {
            Stdio::Capture(_) => (false, false, false),
            Stdio::Inherit { stdin } => (true, false, stdin),
            Stdio::Terminal { stdin } => (true, true, stdin),
        };
        let request = Request { spec: spec.clone(), terminal: wants_terminal.then(terminal::size) };
        let signals =
            attached.then(|| Signals::new(FORWARDED_SIGNALS)).transpose().cannot("catch signals")?;
        let (socket, helper_socket) = UnixStream::pair().cannot("create a socket")?;
        let pipe = || io::pipe().cannot("create a pipe");
        let ((stdout, helper_stdout), (stderr, helper_stderr)) = (pipe()?, pipe()?);
        let (input, input_writer) = (wants_input && !wants_terminal).then(pipe).transpose()?.unzip();
        let (ended, running) = pipe()?;
        let _raw_mode = (wants_terminal && wants_input).then(terminal::RawMode::enter);

        // A process group of its own keeps Ctrl-C from reaching the helper before it has cleaned up.
        let mut helper = Command::new(&self.helper)
            .arg0(HELPER_NAME)
            .env_clear()
            .process_group(0)
            .stdin(OwnedFd::from(helper_socket))
            .stdout(helper_stdout)
            .stderr(helper_stderr)
            .spawn()
            .cannot(format_args!("start {:?}", self.helper))?;
        let link = Link { socket: Arc::new(socket), terminal: OnceLock::new() };
        let sent = protocol::send_request(&link.socket, &request, input.as_ref().map(AsFd::as_fd));
        drop(input);
        cancel.watch(&link.socket);
        if sent.is_err() {
            hang_up(&link.socket);
        }

        let reports = std::thread::scope(|scope| {
            let (link, ended) = (&link, &ended);
            let signal_handle = signals.map(|signals| {
                let handle = signals.handle();
                scope.spawn(move || link.forward_signals(signals));
                handle
            });
            if let Some(writer) = input_writer {
                scope.spawn(move || copy_input(writer.as_fd(), ended));
            }
            let on_terminal = |master| {
                let master = link.terminal.get_or_init(|| master);
                terminal::resize(master, terminal::size());
                if wants_input {
                    scope.spawn(move || copy_input(master.as_fd(), ended));
                }
            };
            let reports = link.relay([stdout, stderr], stdio, on_terminal);
            hang_up(&link.socket);
            drop(running);
            if let Some(handle) = signal_handle {
                handle.close();
            }
            reports
        });
        let status = helper.wait().cannot("wait for the container").map_err(Error::after_start)?;
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        sent.cannot("describe the container to its helper process")?;
        let reports = reports.cannot("read from the container").map_err(Error::after_start)?;
        protocol::parse_reports(&reports).unwrap_or_else(|| {
            Err(Error::AfterStart(format!("the container was lost: its helper process ended with {status}")))
        })
    }
}

/// The caller's hold on a running container.
struct Link {
    socket: Arc<UnixStream>,
    terminal: OnceLock<File>,
}

impl Link {
    /// Passes output on until every source has ended, and gives the bytes of the reports.
    fn relay(
        &self,
        pipes: [PipeReader; 2],
        mut stdio: Stdio<'_>,
        on_terminal: impl Fn(File),
    ) -> io::Result<Vec<u8>> {
        let [stdout, stderr] = pipes.map(|pipe| File::from(OwnedFd::from(pipe)));
        let mut outputs = vec![(Stream::Stdout, stdout), (Stream::Stderr, stderr)];
        let mut socket = Some(&*self.socket);
        let mut reports = Vec::new();
        let mut buffer = vec![0; BUFFER_SIZE];
        while socket.is_some() || !outputs.is_empty() {
            let sources = outputs.iter().map(|(_, file)| file.as_fd()).chain(socket.map(AsFd::as_fd));
            let mut polled: Vec<_> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
            let ready: Vec<bool> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
            let mut ready = ready.into_iter();
            // Dropping a pipe whose reader downstream has gone gives the command its own SIGPIPE.
            outputs.retain_mut(|(stream, file)| {
                ready.next() != Some(true)
                    || match file.read(&mut buffer) {
                        Ok(0) => false,
                        Ok(count) => {
                            deliver(&mut stdio, *stream, &buffer[..count]).is_ok()
                                || self.terminal.get().is_some()
                        }
                        Err(error) => is_transient(&error),
                    }
            });
            if let (Some(open), Some(true)) = (socket, ready.next()) {
                match protocol::receive(open, &mut buffer) {
                    Ok((_, Some(master))) => {
                        outputs.push((Stream::Stdout, master.try_clone()?.into()));
                        on_terminal(master.into());
                    }
                    Ok((0, None)) | Err(_) => socket = None,
                    Ok((count, None)) => reports.extend_from_slice(&buffer[..count]),
                }
            }
        }
        Ok(reports)
    }

    fn forward_signals(&self, mut signals: Signals) {
        // The first process of a container ignores what it does not handle, so insisting kills it.
        const REQUESTS_BEFORE_KILL: u32 = 3;
        let mut requests = 0;
        for signal in &mut signals {
            requests += u32::from(matches!(signal, SIGINT | SIGTERM));
            match (signal, self.terminal.get()) {
                (SIGWINCH, Some(master)) => terminal::resize(master, terminal::size()),
                _ if requests >= REQUESTS_BEFORE_KILL => hang_up(&self.socket),
                _ => {
                    if let Err(error) = (&*self.socket).write_all(&[signal as u8]) {
                        tracing::debug!(%error, signal, "cannot pass a signal to the container");
                    }
                }
            }
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock)
}

fn deliver(stdio: &mut Stdio<'_>, stream: Stream, bytes: &[u8]) -> io::Result<()> {
    match (stdio, stream) {
        (Stdio::Capture(callback), _) => {
            callback(stream, bytes);
            Ok(())
        }
        (_, Stream::Stdout) => write_all(io::stdout().as_fd(), bytes, None),
        (_, Stream::Stderr) => write_all(io::stderr().as_fd(), bytes, None),
    }
}

/// Copies our standard input until it or the container ends.
fn copy_input(destination: BorrowedFd<'_>, ended: &PipeReader) -> io::Result<()> {
    // A command that never reads must not keep this thread in `write`.
    rustix::io::ioctl_fionbio(destination, true)?;
    let mut buffer = vec![0; BUFFER_SIZE];
    loop {
        wait_for(io::stdin().as_fd(), PollFlags::IN, Some(ended))?;
        match rustix::io::read(io::stdin(), &mut buffer).map_err(io::Error::from) {
            Ok(0) => return Ok(()),
            Ok(count) => write_all(destination, &buffer[..count], Some(ended))?,
            Err(error) if is_transient(&error) => {}
            Err(error) => return Err(error),
        }
    }
}

fn write_all(fd: BorrowedFd<'_>, mut bytes: &[u8], ended: Option<&PipeReader>) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes).map_err(io::Error::from) {
            Ok(count) => bytes = &bytes[count..],
            Err(error) if is_transient(&error) => wait_for(fd, PollFlags::OUT, ended)?,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Waits until `fd` is ready, and fails once the writer of `ended` is closed.
fn wait_for(fd: BorrowedFd<'_>, events: PollFlags, ended: Option<&PipeReader>) -> io::Result<()> {
    let mut polled = vec![PollFd::from_borrowed_fd(fd, events)];
    polled.extend(ended.map(|ended| PollFd::new(ended, PollFlags::IN)));
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
    match polled.get(1) {
        Some(ended) if !ended.revents().is_empty() => Err(io::ErrorKind::BrokenPipe.into()),
        _ => Ok(()),
    }
}
