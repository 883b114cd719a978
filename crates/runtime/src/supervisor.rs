//! The supervisor: the process that starts the container and stays beside it.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::exit;
use std::sync::OnceLock;
use std::thread;

use overply_sys::seccomp::Listener;
use rustix::process::{DumpableBehavior, PidfdFlags, Signal};

use crate::cgroups::Entrance;
use crate::error::{Context, Error, Result};
use crate::init::Init;
use crate::network::Uplink;
use crate::pasta::Pasta;
use crate::ports::{self, Published};
use crate::protocol::{self, STARTED};
use crate::spec::Exit;
use crate::tap::{IPV4, Tap};
use crate::watch::{Calls, watch};

/// A supervisor has one container.
static TAP: OnceLock<Tap> = OnceLock::new();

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
    let process = rustix::process::pidfd_open(child, PidfdFlags::empty()).cannot("watch the container")?;
    let caller = socket.try_clone().cannot("copy a socket")?;
    let assistant = move || {
        if let Err(error) = assist(&to_init, &init, &caller, process) {
            protocol::send_report(&caller, &Err(error));
        }
    };
    thread::Builder::new().spawn(assistant).cannot("start a thread")?;
    let exit = watch(Some(socket), child, None).map_err(Error::after_start);
    TAP.get().inspect(|tap| tap.wait_until_drained());
    ports::wait_for_replies();
    exit
}

/// Does for the container what it may not do itself. Init sends its network namespace if it has one, and
/// later its filter's listener. It starts the command only once it is sent a byte, and that closes its socket.
fn assist(mut to_init: &UnixStream, init: &Init, caller: &UnixStream, process: OwnedFd) -> Result<()> {
    let spec = &init.request.spec;
    // An init that fails sends nothing more, and says why itself.
    let receive = move || protocol::receive(to_init, &mut [0]).ok()?.1;
    if !init.uplink.is_shared() {
        let Some(namespace) = receive() else { return Ok(()) };
        let published = Published::bind(&spec.ports)?;
        if let Uplink::Pasta(pasta) = &init.uplink {
            connect(pasta, namespace.try_clone().cannot("copy a descriptor")?, caller, spec.outlives_uplink)?;
        }
        rustix::thread::move_into_link_name_space(namespace.as_fd(), None)
            .cannot("enter the container's network")?;
        published.relay(IPV4.address)?;
    }
    let listener = protocol::send(to_init, &[0], None).ok().and_then(|()| receive());
    if to_init.read(&mut [0]).is_ok() {
        // A caller that has gone is noticed by `watch`.
        let _ = protocol::send(caller, &[STARTED], Some(process.as_fd()));
    }
    let calls = listener.map(|listener| Calls { listener: Listener(listener), root: spec.rootfs.clone() });
    calls.map_or(Ok(()), |calls| calls.serve_all().map_err(Error::after_start))
}

/// Starting pasta takes longer than all else, and many commands never use the network. So it starts with
/// the container's first packet.
fn connect(pasta: &Pasta, namespace: OwnedFd, caller: &UnixStream, is_optional: bool) -> Result<()> {
    let tap = Tap::create(namespace.as_fd(), &pasta.subnets()).cannot("create the network interface")?;
    let tap = TAP.get_or_init(|| tap);

    let (pasta, caller) = (pasta.clone(), caller.try_clone().cannot("copy a socket")?);
    let start_on_demand = move || {
        tap.has_packet(None);
        let Err(error) = pasta.start(tap, namespace) else { return };
        if is_optional {
            // Nobody else could be told.
            let _ = io::stderr().write_all(format!("overply: {error}\n").as_bytes());
        } else {
            protocol::send_report(&caller, &Err(error.after_start()));
            exit(0)
        }
    };
    thread::Builder::new().spawn(start_on_demand).map(drop).cannot("start a thread")
}
