//! The helper and the supervisor: the two processes between the caller and the container.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::exit;

use overply_sys::process::{close_inherited_descriptors, fork_into_pid_namespace};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::Mode;
use rustix::process::{DumpableBehavior, Pid, PidfdFlags, Signal, WaitOptions};

use crate::devices::DeviceCgroup;
use crate::error::{Context, Error, Result};
use crate::in_root::Root;
use crate::init::Init;
use crate::protocol::{self, HELPER_NAME};
use crate::spec::Exit;
use crate::stubs::Stubs;
use crate::user::resolve_user;
use crate::{filesystem, network_files};

/// Call this first in `main`, before any thread starts. If `Runtime::run` started this process,
/// it runs the container and never returns.
pub fn enter_if_helper() {
    if std::env::args_os().next().is_none_or(|name| name != HELPER_NAME) {
        return;
    }
    let Ok(socket) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else { exit(1) };
    if let Err(error) = serve(&socket) {
        protocol::send_report(&socket, &Err(error));
    }
    exit(0)
}

/// Waits until no container uses `scratch`. One whose caller was killed takes a moment to end.
pub fn wait_until_ended(scratch: &Path) -> Result<()> {
    match File::open(scratch) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        opened => opened.and_then(|directory| directory.lock()).cannot(format_args!("lock {scratch:?}")),
    }
}

fn serve(socket: &UnixStream) -> Result<()> {
    close_inherited_descriptors().cannot("close inherited files")?;
    rustix::process::umask(Mode::from_raw_mode(0o022));
    let (mut request, stdin) =
        protocol::receive_request(socket).cannot("read the container's description")?;
    let spec = &mut request.spec;
    if spec.argv.is_empty() {
        return Err(Error::NoCommand);
    }
    spec.rootfs = spec.rootfs.canonicalize().cannot(format_args!("open {:?}", spec.rootfs))?;
    let scratch = File::open(&spec.scratch).cannot(format_args!("open {:?}", spec.scratch))?;
    scratch.lock_shared().cannot(format_args!("lock {:?}", spec.scratch))?;
    let root = Root::open(&spec.rootfs)?;
    let user = resolve_user(&spec.user, &root.read_text("/etc/passwd")?, &root.read_text("/etc/group")?)?;
    let generated = network_files::generate(spec)?;
    spec.mounts.splice(0..0, generated);
    filesystem::settle_mounts(&root, &mut spec.mounts)?;

    let mut stubs = Stubs::default();
    if let Err(error) = stubs.create(&root, &spec.mounts) {
        return stubs.remove().and(Err(error));
    }
    let cgroup = DeviceCgroup::create();
    let (forked, devices_filtered) = match cgroup.as_ref().map(DeviceCgroup::fork) {
        Some(Ok(forked)) => (Ok(forked), true),
        _ => (fork_into_pid_namespace(None), false),
    };
    let outcome = match forked.cannot("create a PID namespace") {
        Ok(None) => {
            // A path through /proc/self/fd must not lead the command out of its root.
            drop((scratch, root, stubs, cgroup));
            let init = Init { request, user, devices_filtered };
            protocol::send_report(socket, &supervise(socket, &init, stdin));
            exit(0)
        }
        Ok(Some(supervisor)) => {
            drop(stdin);
            wait(supervisor).map(drop).map_err(Error::after_start)
        }
        Err(error) => Err(error),
    };
    if let Some(cgroup) = cgroup {
        cgroup.remove();
    }
    outcome.and(stubs.remove().map_err(Error::after_start))
}

fn supervise(socket: &UnixStream, init: &Init, stdin: Option<OwnedFd>) -> Result<Exit> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).cannot("follow the helper")?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).cannot("hide the helper")?;
    let Some(child) = fork_into_pid_namespace(None).cannot("create a PID namespace")? else {
        let Err(error) = init.become_command(socket, stdin);
        protocol::send_report(socket, &Err(error));
        exit(1)
    };
    drop(stdin);
    watch(socket, child).map_err(Error::after_start)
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

fn wait(child: Pid) -> Result<Exit> {
    let waited = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
    let status = waited.cannot("wait for the container")?.map(|(_, status)| status);
    let by_signal =
        status.and_then(|status| status.terminating_signal()).map(|signal| Exit::Signal(signal as u8));
    by_signal
        .or(status.and_then(|status| status.exit_status()).map(|code| Exit::Code(code as u8)))
        .ok_or_else(|| Error::setup("wait for the container", "it has no exit status"))
}
