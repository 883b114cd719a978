//! The caller's side: starts the helper, and waits until the container has ended.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;

use crate::cancel::{Cancel, hang_up};
use crate::error::{Context, Error, Result};
use crate::helper::ORIGINAL_OPEN_FILES;
use crate::protocol::{self, HELPER_NAME, Request};
use crate::relay::{Link, Stdio, copy_input};
use crate::spec::{Exit, Spec};
use crate::{network, terminal};

const FORWARDED_SIGNALS: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];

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
        let request = Request {
            spec: spec.clone(),
            terminal: wants_terminal.then(terminal::size),
            open_files: ORIGINAL_OPEN_FILES.get().copied().flatten(),
        };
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
            .envs(network::environment())
            .process_group(0)
            .stdin(OwnedFd::from(helper_socket))
            .stdout(helper_stdout)
            .stderr(helper_stderr)
            .spawn()
            .cannot(format_args!("start {:?}", self.helper))?;
        let link = Link::new(socket, cancel);
        let sent = protocol::send_request(&link.socket, &request, input.as_ref().map(AsFd::as_fd));
        drop(input);
        cancel.watch(&link.socket);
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
            let report = link.relay([stdout, stderr], stdio, on_terminal);
            hang_up(&link.socket);
            drop(running);
            if let Some(handle) = signal_handle {
                handle.close();
            }
            report
        });
        let status = helper.wait().cannot("wait for the container").map_err(Error::after_start)?;
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        sent.cannot("describe the container to its helper process")?;
        report.cannot("pass on the container's output").map_err(Error::after_start)?.unwrap_or_else(|| {
            Err(Error::AfterStart(format!("the container was lost: its helper process ended with {status}")))
        })
    }
}
