//! Staying beside a command: passing it signals, serving the calls that its filter hands over, and reaping it.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use overply_sys::seccomp::Listener;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};

use crate::error::{Context, Error, Result};
use crate::seccomp::is_call;
use crate::socketcall;
use crate::spec::Exit;

/// Serve them on a thread that is in the container's network.
pub(crate) struct Calls {
    pub listener: Listener,
    pub root: PathBuf,
}

impl Calls {
    /// Returns once no process is left to make one.
    pub(crate) fn serve_all(&self) -> Result<()> {
        while self.serve_one()? {}
        Ok(())
    }

    fn serve_one(&self) -> Result<bool> {
        let Self { listener, root } = self;
        let Some(call) = listener.receive().cannot("serve the container's calls")? else { return Ok(false) };
        let errno = |error| Errno::from_io_error(&error).unwrap_or(Errno::IO);
        if is_call(&call.data, "socketcall") {
            let result = socketcall::socket(listener, &call);
            listener.answer(call, result.map_err(errno));
            return Ok(true);
        }
        match File::open(root).and_then(|root| root.sync_all()) {
            Err(error) if is_call(&call.data, "syncfs") => listener.answer(call, Err(errno(error))),
            // `sync` has no way to fail, and either call may be meant for a volume.
            _ => listener.resume(call),
        }
        Ok(true)
    }
}

/// Passes the caller's signals to `child`, and kills it with its process group when the caller hangs up.
pub(crate) fn watch(caller: Option<&UnixStream>, child: Pid, mut calls: Option<&Calls>) -> Result<Exit> {
    let process = rustix::process::pidfd_open(child, PidfdFlags::empty()).cannot("watch the container")?;
    loop {
        // The process stands in for what is missing: once it is ready, nothing else is looked at.
        let sources = [None, caller.map(AsFd::as_fd), calls.map(|calls| calls.listener.0.as_fd())];
        let mut polled =
            sources.map(|fd| PollFd::from_borrowed_fd(fd.unwrap_or(process.as_fd()), PollFlags::IN));
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None)).cannot("watch the container")?;
        let [has_ended, is_asked, is_called] = polled.map(|fd| !fd.revents().is_empty());
        if has_ended {
            return wait(child);
        }
        if let Some(served) = calls.filter(|_| is_called) {
            calls = served.serve_one()?.then_some(served);
        }
        let Some(mut socket) = caller.filter(|_| is_asked) else { continue };
        let mut number = [0];
        let asked =
            socket.read_exact(&mut number).ok().and_then(|()| Signal::from_named_raw(number[0].into()));
        // If the command has just ended, the next round sees that.
        let _ = rustix::process::kill_process(child, asked.unwrap_or(Signal::KILL));
        if asked.is_none() {
            let _ = rustix::process::kill_process_group(child, Signal::KILL);
            return wait(child);
        }
    }
}

pub(crate) fn wait(child: Pid) -> Result<Exit> {
    let waited = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
    let status = waited.cannot("wait for the container")?.map(|(_, status)| status);
    let by_signal =
        status.and_then(|status| status.terminating_signal()).map(|signal| Exit::Signal(signal as u8));
    by_signal
        .or(status.and_then(|status| status.exit_status()).map(|code| Exit::Code(code as u8)))
        .ok_or_else(|| Error::setup("wait for the container", "it has no exit status"))
}
