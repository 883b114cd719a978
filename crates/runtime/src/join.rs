//! The joiner: the process that starts a further command in a running container, and stays beside it.
//!
//! Whoever runs the container starts it, so it is in the right user namespace. Its standard input is the caller's
//! socket, and its standard output is a pidfd of the container's first process.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::exit;

use overply_sys::seccomp::Listener;
use rustix::process::DumpableBehavior;
use rustix::thread::{ThreadNameSpaceType as Namespaces, move_into_thread_name_spaces};

use crate::cgroups::Entrance;
use crate::error::{Context, Error, Result};
use crate::in_root::Root;
use crate::launch::{Launch, may_set_groups};
use crate::process::Process;
use crate::protocol::{self, Request, STARTED};
use crate::watch::{Calls, watch};

pub(crate) fn serve(socket: &UnixStream) -> Result<()> {
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).cannot("hide the helper")?;
    let container = Process(io::stdout().as_fd().try_clone_to_owned().cannot("copy a descriptor")?);
    let output =
        || protocol::receive(socket, &mut [0])?.1.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof));
    redirect_output(output().cannot("receive the output")?, output().cannot("receive the output")?)?;
    let (mut request, stdin) = protocol::receive_request(socket).cannot("read the command's description")?;
    let id = container.id().ok_or(Error::Ended)?.to_string();
    let root = format!("/proc/{id}/root");
    request.spec.root_misses_syncs =
        rustix::fs::statfs(&root).is_ok_and(|found| found.f_type as u32 == libc::FUSE_SUPER_MAGIC as u32);

    let (cgroups, may_set_groups) = (Entrance::of(&id)?, may_set_groups());
    let network = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
    let network = if network(&id) == network("self") { Namespaces::empty() } else { Namespaces::NETWORK };
    // From here on children are born in the container, and no thread can start.
    move_into_thread_name_spaces(container.0.as_fd(), Namespaces::PROCESS_ID | network)
        .cannot("enter the container")?;
    let (mut to_command, to_joiner) = UnixStream::pair().cannot("create a socket")?;
    let Some(child) = cgroups.fork()? else {
        drop(to_command);
        let Err(error) = become_command(container, &request, may_set_groups, socket, &to_joiner, stdin);
        protocol::send_report(socket, &Err(error));
        exit(1)
    };
    drop((stdin, to_joiner));

    // A command that fails to start says why itself.
    let listener = protocol::receive(&to_command, &mut [0]).ok().and_then(|(_, listener)| listener);
    if protocol::send(&to_command, &[0], None).is_ok() && to_command.read(&mut [0]).is_ok() {
        let _ = protocol::send(socket, &[STARTED], None);
    }
    let calls = listener.map(|listener| Calls { listener: Listener(listener), root: root.into() });
    let caller = (!request.is_detached).then_some(socket);
    protocol::send_report(socket, &watch(caller, child, calls.as_ref()).map_err(Error::after_start));

    // What the command has left running still has its filter.
    let null = || File::options().write(true).open("/dev/null").map(OwnedFd::from).cannot("open /dev/null");
    redirect_output(null()?, null()?)?;
    socket.shutdown(Shutdown::Both).cannot("hang up")?;
    calls.map_or(Ok(()), |calls| calls.serve_all())
}

fn redirect_output(stdout: OwnedFd, stderr: OwnedFd) -> Result<()> {
    rustix::stdio::dup2_stdout(stdout)
        .and_then(|()| rustix::stdio::dup2_stderr(stderr))
        .cannot("connect the output")
}

fn become_command(
    container: Process,
    request: &Request,
    may_set_groups: bool,
    socket: &UnixStream,
    joiner: &UnixStream,
    stdin: Option<OwnedFd>,
) -> Result<Infallible> {
    rustix::process::setsid().cannot("start a session")?;
    let namespaces = Namespaces::MOUNT
        | Namespaces::CONTROL_GROUP
        | Namespaces::INTER_PROCESS_COMMUNICATION
        | Namespaces::HOST_NAME_AND_NIS_DOMAIN_NAME;
    move_into_thread_name_spaces(container.0.as_fd(), namespaces).cannot("enter the container")?;
    drop(container);
    let user = Root::open(Path::new("/"))?.user(&request.spec.user)?;
    let cwd = Path::new("/").join(&request.spec.cwd);
    std::env::set_current_dir(&cwd).map_err(|error| Error::CannotExecute {
        command: request.spec.argv.first().cloned().unwrap_or_default(),
        reason: format!("cannot use {cwd:?} as the working directory: {error}"),
    })?;
    Launch { request, user: &user, may_set_groups, is_first: false }.finish(socket, joiner, stdin)
}
