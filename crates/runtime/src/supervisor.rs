//! The supervisor: the process that starts the container and stays beside it.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::exit;

use overply_sys::seccomp::Listener;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Pid, PidfdFlags, Signal, WaitOptions};

use crate::cgroups::Entrance;
use crate::error::{Context, Error, Result};
use crate::init::Init;
use crate::network::Uplink;
use crate::seccomp::is_call;
use crate::spec::Exit;
use crate::{protocol, socketcall};

pub(crate) fn supervise(
    socket: &UnixStream,
    init: Init,
    cgroups: Entrance,
    stdin: Option<OwnedFd>,
) -> Result<Exit> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).cannot("follow the helper")?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).cannot("hide the helper")?;
    let (to_init, to_supervisor) = UnixStream::pair().cannot("create a socket")?;
    // Only the container enters the cgroups, which would keep pasta from its device.
    let (forked, devices_filtered) = cgroups.fork_first()?;
    let Some(child) = forked else {
        drop(to_init);
        let Err(error) = init.become_command(socket, &to_supervisor, stdin, devices_filtered);
        protocol::send_report(socket, &Err(error));
        exit(1)
    };
    drop((stdin, to_supervisor));
    let reports = socket.try_clone().cannot("copy a socket")?;
    let assistant = move || {
        if let Err(error) = assist(&to_init, &init.uplink, &init.request.spec.rootfs) {
            protocol::send_report(&reports, &Err(error));
        }
    };
    std::thread::Builder::new().spawn(assistant).cannot("start a thread")?;
    watch(socket, child).map_err(Error::after_start)
}

/// Does for the container what it may not do itself. Init sends its network namespace if it has one, and
/// later its filter's listener. It starts the command only once it is sent a byte.
fn assist(to_init: &UnixStream, uplink: &Uplink, root: &Path) -> Result<()> {
    // An init that fails sends nothing more, and says why itself.
    let receive = || protocol::receive(to_init, &mut [0]).ok()?.1;
    if !uplink.is_shared() {
        let Some(namespace) = receive() else { return Ok(()) };
        if let Uplink::Pasta(pasta) = uplink {
            pasta.start(namespace.try_clone().cannot("copy a descriptor")?)?;
        }
        rustix::thread::move_into_link_name_space(namespace.as_fd(), None)
            .cannot("enter the container's network")?;
    }
    let listener = protocol::send(to_init, &[0], None).ok().and_then(|()| receive());
    let Some(listener) = listener.map(Listener) else { return Ok(()) };
    while let Some(call) =
        listener.receive().cannot("serve the container's calls").map_err(Error::after_start)?
    {
        let errno = |error| Errno::from_io_error(&error).unwrap_or(Errno::IO);
        if is_call(&call.data, "socketcall") {
            let result = socketcall::socket(&listener, &call);
            listener.answer(call, result.map_err(errno));
            continue;
        }
        match File::open(root).and_then(|root| root.sync_all()) {
            Err(error) if is_call(&call.data, "syncfs") => listener.answer(call, Err(errno(error))),
            // `sync` has no way to fail, and either call may be meant for a volume.
            _ => listener.resume(call),
        }
    }
    Ok(())
}

/// Passes signals to the container, and kills it when the caller hangs up.
fn watch(mut socket: &UnixStream, child: Pid) -> Result<Exit> {
    let process = rustix::process::pidfd_open(child, PidfdFlags::empty()).cannot("watch the container")?;
    loop {
        let mut polled = [PollFd::new(&process, PollFlags::IN), PollFd::new(socket, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None)).cannot("watch the container")?;
        if !polled[0].revents().is_empty() {
            return wait(child);
        }
        let mut number = [0];
        let asked =
            socket.read_exact(&mut number).ok().and_then(|()| Signal::from_named_raw(number[0].into()));
        // If the container has just ended, the next round sees that.
        let _ = rustix::process::kill_process(child, asked.unwrap_or(Signal::KILL));
        if asked.is_none() {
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
