//! The caller's side: starts the helper, and waits until the command has ended.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;

use crate::cancel::{Cancel, hang_up};
use crate::error::{Context, Error, Result};
use crate::helper::ORIGINAL_OPEN_FILES;
use crate::process::Process;
use crate::protocol::{self, HELPER_NAME, JOINER_NAME, Report, Request, STARTED};
use crate::relay::{Event, Link, Stdio, copy_input};
use crate::spec::{Exit, Spec};
use crate::{network, own_binary, terminal};

const FORWARDED_SIGNALS: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];

/// Starts containers. By default it uses the running binary, whose `main` must begin with `enter_if_helper`.
#[derive(Clone, Debug, Default)]
pub struct Runtime {
    helper: Option<PathBuf>,
}

impl Runtime {
    /// Uses another binary whose `main` begins with `enter_if_helper`. It is not guarded from the container.
    pub fn with_helper(helper: impl Into<PathBuf>) -> Self {
        Self { helper: Some(helper.into()) }
    }

    /// Runs the command to its end. Afterwards no process, cgroup or mount point of it remains.
    pub fn run(&self, spec: &Spec, stdio: Stdio<'_>, cancel: &Cancel) -> Result<Exit> {
        self.run_observed(spec, stdio, cancel, &mut |_| {})
    }

    pub fn run_observed(
        &self,
        spec: &Spec,
        stdio: Stdio<'_>,
        cancel: &Cancel,
        observer: &mut dyn FnMut(Event<'_>),
    ) -> Result<Exit> {
        let signals = catch_signals(&stdio)?;
        let (socket, helper_socket) = UnixStream::pair().cannot("create a socket")?;
        let ((stdout, helper_stdout), (stderr, helper_stderr)) = (pipe()?, pipe()?);
        let mut helper =
            self.spawn(HELPER_NAME, helper_socket, helper_stdout.into(), helper_stderr.into())?;
        let report = attend(Link::new(socket, cancel), [stdout, stderr], spec, stdio, signals, observer);
        let status = helper.wait().cannot("wait for the container").map_err(Error::after_start)?;
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        report?.unwrap_or_else(|| {
            Err(Error::AfterStart(format!("the container was lost: its helper process ended with {status}")))
        })
    }

    /// Lets the other end of `connection` run one command in the container, with [`join`] or [`join_detached`].
    /// The child ends by itself, with the container at the latest.
    pub fn admit(&self, container: &Process, connection: UnixStream) -> Result<Child> {
        let container = container.0.try_clone().cannot("copy a descriptor")?;
        self.spawn(JOINER_NAME, connection, container.into(), std::process::Stdio::null())
    }

    fn spawn(
        &self,
        name: &str,
        socket: UnixStream,
        stdout: std::process::Stdio,
        stderr: std::process::Stdio,
    ) -> Result<Child> {
        let helper = self.helper.clone().map_or_else(own_binary::path, Ok).cannot("guard our own binary")?;
        // A process group of its own keeps Ctrl-C from reaching the helper before it has cleaned up.
        Command::new(&helper)
            .arg0(name)
            .env_clear()
            .envs(network::environment())
            .process_group(0)
            .stdin(OwnedFd::from(socket))
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
            .cannot(format_args!("start {helper:?}"))
    }
}

/// Runs a further command in a container whose caller gave `connection` to [`Runtime::admit`]. It is confined as the
/// first one is. Of `spec`, only what describes the process counts.
pub fn join(
    connection: UnixStream,
    spec: &Spec,
    stdio: Stdio<'_>,
    cancel: &Cancel,
    observer: &mut dyn FnMut(Event<'_>),
) -> Result<Exit> {
    let (signals, outputs) = (catch_signals(&stdio)?, send_outputs(&connection)?);
    let report = attend(Link::new(connection, cancel), outputs, spec, stdio, signals, observer);
    if cancel.is_cancelled() { Err(Error::Cancelled) } else { report?.unwrap_or(Err(Error::Ended)) }
}

/// As [`join`], but returns once the command has started. Its output is dropped.
pub fn join_detached(connection: UnixStream, spec: &Spec) -> Result<()> {
    send_outputs(&connection)?;
    let (request, mut answer) = (Request { is_detached: true, ..request(spec, false) }, Vec::new());
    protocol::send_request(&connection, &request, None).map_err(|_| Error::Ended)?;
    BufReader::new(connection).read_until(STARTED, &mut answer).map_err(|_| Error::Ended)?;
    match protocol::parse_reports(&answer) {
        Some(report) => report.map(drop),
        None if answer.is_empty() => Err(Error::Ended),
        None => Ok(()),
    }
}

fn send_outputs(connection: &UnixStream) -> Result<[PipeReader; 2]> {
    let send = || {
        let (reader, writer) = pipe()?;
        protocol::send(connection, &[0], Some(writer.as_fd())).map(|()| reader).map_err(|_| Error::Ended)
    };
    Ok([send()?, send()?])
}

fn pipe() -> Result<(PipeReader, PipeWriter)> {
    io::pipe().cannot("create a pipe")
}

fn catch_signals(stdio: &Stdio<'_>) -> Result<Option<Signals>> {
    let attached = matches!(stdio, Stdio::Inherit { .. } | Stdio::Terminal { .. });
    attached.then(|| Signals::new(FORWARDED_SIGNALS)).transpose().cannot("catch signals")
}

fn request(spec: &Spec, terminal: bool) -> Request {
    Request {
        spec: spec.clone(),
        terminal: terminal.then(terminal::size),
        open_files: ORIGINAL_OPEN_FILES.get().copied().flatten(),
        is_detached: false,
    }
}

/// Describes the command to the helper, and serves it until it has ended.
fn attend(
    link: Link,
    outputs: [PipeReader; 2],
    spec: &Spec,
    mut stdio: Stdio<'_>,
    signals: Option<Signals>,
    observer: &mut dyn FnMut(Event<'_>),
) -> Result<Option<Report>> {
    let (wants_terminal, wants_input, given_input) = match &mut stdio {
        Stdio::Capture(_) => (false, false, None),
        Stdio::Inherit { stdin } => (false, *stdin, None),
        Stdio::Terminal { stdin } => (true, *stdin, None),
        Stdio::Observed { input, terminal } => (*terminal, false, input.take()),
    };
    let (input, input_writer) = (wants_input && !wants_terminal).then(pipe).transpose()?.unzip();
    let input = input.or(given_input);
    let (ended, running) = pipe()?;
    let _raw_mode = (wants_terminal && wants_input).then(terminal::RawMode::enter);
    let sent =
        protocol::send_request(&link.socket, &request(spec, wants_terminal), input.as_ref().map(AsFd::as_fd));
    drop(input);
    link.cancel.watch(&link.socket);
    if sent.is_err() {
        hang_up(&link.socket);
    }

    let report = std::thread::scope(|scope| {
        let (link, ended) = (&link, &ended);
        let signal_handle = signals.map(|signals| {
            let handle = signals.handle();
            link.spawn(scope, move || link.forward_signals(signals));
            handle
        });
        if let Some(writer) = input_writer {
            link.spawn(scope, move || copy_input(writer.as_fd(), ended));
        }
        let on_terminal = |master| {
            let master = link.terminal.get_or_init(|| master);
            terminal::resize(master, terminal::size());
            if wants_input {
                link.spawn(scope, move || copy_input(master.as_fd(), ended));
            }
        };
        let report = link.relay(outputs, stdio, on_terminal, observer);
        hang_up(&link.socket);
        drop(running);
        if let Some(handle) = signal_handle {
            handle.close();
        }
        report
    });
    sent.cannot("describe the container to its helper process")?;
    report.cannot("pass on the container's output").map_err(Error::after_start)
}
