//! Running the user's own programs outside the user namespace. Inside it they take themselves for root:
//! ssh reads root's home and refuses the host's configuration for its owner, and set-uid programs fail.
//!
//! A child stays behind when the namespace is entered. Each request reaches it as a socket of its own.

use std::ffi::OsString;
use std::io::{self, BufReader, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::OnceLock;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use rustix::process::{Pid, WaitOptions, waitpid};
use serde::{Deserialize, Serialize};

static CHILD: OnceLock<(Pid, UnixStream)> = OnceLock::new();

#[derive(Serialize, Deserialize)]
struct Request {
    program: OsString,
    arguments: Vec<OsString>,
    directory: Option<OsString>,
    /// A variable without a value is removed.
    variables: Vec<(OsString, Option<OsString>)>,
    input: Vec<u8>,
}

/// The wait status and both outputs, or an error number.
type Reply = Result<(i32, Vec<u8>, Vec<u8>), i32>;

/// Like [`Command::output`], with a short `input`. Only the program, the arguments, the directory and the
/// changed variables of `command` count.
pub fn output(command: &Command, input: &[u8]) -> io::Result<Output> {
    let request = Request {
        program: command.get_program().into(),
        arguments: command.get_args().map(Into::into).collect(),
        directory: command.get_current_dir().map(Into::into),
        variables: command.get_envs().map(|(name, value)| (name.into(), value.map(Into::into))).collect(),
        input: input.into(),
    };
    let Some((_, door)) = CHILD.get() else { return request.run() };
    let (mut ours, theirs) = UnixStream::pair()?;
    send_socket(door, theirs)?;
    ours.write_all(&serde_json::to_vec(&request)?)?;
    ours.shutdown(Shutdown::Write)?;
    let reply: Reply = serde_json::from_reader(BufReader::new(ours))?;
    let (status, stdout, stderr) = reply.map_err(io::Error::from_raw_os_error)?;
    Ok(Output { status: ExitStatus::from_raw(status), stdout, stderr })
}

impl Request {
    fn run(self) -> io::Result<Output> {
        let mut command = Command::new(self.program);
        command.args(self.arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(directory) = self.directory {
            command.current_dir(directory);
        }
        for (name, value) in self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let mut child = command.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A program may answer without reading; its exit status tells.
            let _ = stdin.write_all(&self.input);
        }
        child.wait_with_output()
    }
}

/// Forks the child that serves [`output`] from now on. It ends with this process.
pub(crate) fn stay_behind() -> io::Result<()> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("a process with several threads cannot enter a user namespace"));
    }
    let (door, far_side) = UnixStream::pair()?;
    // SAFETY: there is one thread, so the child inherits no lock that another holds.
    let pid = unsafe { libc::fork() };
    if pid < 0 {
        return Err(io::Error::last_os_error());
    }
    let Some(pid) = Pid::from_raw(pid) else {
        drop(door);
        // A copy of a pipe or of the FUSE device would keep its other end waiting.
        let kept = far_side.as_raw_fd();
        for (first, last) in [(3, kept - 1), (kept + 1, i32::MAX)] {
            // SAFETY: this process never returns to the code that owns the descriptors.
            unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
        }
        while let Some(socket) = receive_socket(&far_side) {
            // Without a thread the socket closes, which the caller reports.
            let _ = std::thread::Builder::new().spawn(move || serve(socket.into()));
        }
        // SAFETY: leaving at once keeps the parent's buffers and exit handlers from running twice.
        unsafe { libc::_exit(0) }
    };
    CHILD.get_or_init(|| (pid, door));
    // SAFETY: the handler is a plain function that does not unwind.
    unsafe { libc::atexit(reap) };
    Ok(())
}

/// A container's first process often reaps no orphans.
extern "C" fn reap() {
    if let Some((pid, door)) = CHILD.get()
        && let Err(error) = door
            .shutdown(Shutdown::Both)
            .and_then(|()| Ok(retry_on_intr(|| waitpid(Some(*pid), WaitOptions::empty()))?))
    {
        tracing::debug!("cannot end the process outside the user namespace: {error}");
    }
}

fn serve(mut socket: UnixStream) -> io::Result<()> {
    let request: Request = serde_json::from_reader(BufReader::new(&socket))?;
    let reply: Reply = match request.run() {
        Ok(output) => Ok((output.status.into_raw(), output.stdout, output.stderr)),
        Err(error) => Err(error.raw_os_error().unwrap_or(libc::EINVAL)),
    };
    socket.write_all(&serde_json::to_vec(&reply)?)
}

fn send_socket(door: &UnixStream, socket: UnixStream) -> io::Result<()> {
    let (mut space, sockets) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [socket.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sockets));
    retry_on_intr(|| sendmsg(door, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// `None` once the parent has gone.
fn receive_socket(door: &UnixStream) -> Option<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    retry_on_intr(|| recvmsg(door, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)).ok()?;
    control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
        _ => None,
    })
}
