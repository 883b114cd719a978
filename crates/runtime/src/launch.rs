//! The last steps of every process in a container: its input and output, limits, privileges and command.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use libcontainer::oci_spec::runtime::{Capabilities, Capability, LinuxCapabilities};
use libcontainer::syscall::Syscall;
use libcontainer::syscall::linux::LinuxSyscall;
use nix::unistd::{Gid, Uid};
use overply_sys::process;
use rustix::process::DumpableBehavior;

use crate::error::{Context, Error, Result};
use crate::limits::apply_ulimits;
use crate::protocol::{self, Request};
use crate::user::User;
use crate::{exec, seccomp, terminal};

/// Docker's default set.
const CAPABILITIES: [Capability; 14] = [
    Capability::AuditWrite,
    Capability::Chown,
    Capability::DacOverride,
    Capability::Fowner,
    Capability::Fsetid,
    Capability::Kill,
    Capability::Mknod,
    Capability::NetBindService,
    Capability::NetRaw,
    Capability::Setfcap,
    Capability::Setgid,
    Capability::Setpcap,
    Capability::Setuid,
    Capability::SysChroot,
];

pub(crate) struct Launch<'a> {
    pub request: &'a Request,
    pub user: &'a User,
    pub may_set_groups: bool,
    /// Whether this is the container's first process.
    pub is_first: bool,
}

/// Ask before entering the container's files.
pub(crate) fn may_set_groups() -> bool {
    !std::fs::read_to_string("/proc/self/setgroups").is_ok_and(|text| text.trim() == "deny")
}

impl Launch<'_> {
    /// `parent` is sent the filter's listener, and sends a byte when the command may start.
    pub(crate) fn finish(
        &self,
        socket: &UnixStream,
        mut parent: &UnixStream,
        stdin: Option<OwnedFd>,
    ) -> Result<Infallible> {
        let (spec, has_terminal) = (&self.request.spec, self.request.terminal.is_some());
        self.connect_stdio(socket, stdin)?;
        apply_ulimits(self.request.open_files, &self.request.spec.limits.ulimits)?;
        self.drop_privileges(parent)?;
        // A change of user may have undone this, and the container must not get at our binary.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).cannot("hide the helper")?;
        parent.read_exact(&mut [0]).cannot("wait for the network")?;
        if let Some(transfer) = &spec.transfer {
            transfer.perform()?;
            std::process::exit(0)
        }
        if self.is_first && spec.init {
            process::fork_below_init().cannot("start the init process")?;
            // In a group of its own, the command gets the terminal's signals once.
            rustix::process::setpgid(None, None).cannot("start a process group")?;
            if has_terminal {
                rustix::termios::tcsetpgrp(io::stdin(), rustix::process::getpgrp())
                    .cannot("take the terminal")?;
            }
        }
        process::reset_signals();
        Err(exec::execute(spec, self.user, has_terminal))
    }

    fn connect_stdio(&self, socket: &UnixStream, stdin: Option<OwnedFd>) -> Result<()> {
        if self.request.is_detached {
            let null = File::options().read(true).write(true).open("/dev/null").cannot("open /dev/null")?;
            let connected = rustix::stdio::dup2_stdin(&null)
                .and_then(|()| rustix::stdio::dup2_stdout(&null))
                .and_then(|()| rustix::stdio::dup2_stderr(&null));
            return connected.cannot("connect the output");
        }
        let has_input = stdin.is_some();
        if let Some(size) = self.request.terminal {
            let console = socket.try_clone().cannot("create a terminal")?.into_raw_fd();
            libcontainer::tty::setup_console(&LinuxSyscall, console, self.is_first)
                .cannot("create a terminal")?;
            terminal::resize(io::stdin(), size);
        } else {
            let stdin = stdin.map_or_else(|| File::open("/dev/null").map(OwnedFd::from), Ok);
            rustix::stdio::dup2_stdin(stdin.cannot("open /dev/null")?).cannot("connect the input")?;
        }
        // Opening /dev/stdout checks the owner of the pipe or terminal. An unmapped user is reported later.
        let (input, output, errors) = (io::stdin(), io::stdout(), io::stderr());
        for fd in [output.as_fd(), errors.as_fd()].into_iter().chain(has_input.then(|| input.as_fd())) {
            let _ = std::os::unix::fs::fchown(fd, Some(self.user.uid), None);
        }
        Ok(())
    }

    fn drop_privileges(&self, parent: &UnixStream) -> Result<()> {
        let User { uid, gid, ref groups, .. } = *self.user;
        let unmapped = Error::UnmappedUser { uid, gid };
        if self.may_set_groups {
            let groups: Vec<Gid> = groups.iter().copied().map(Gid::from_raw).collect();
            LinuxSyscall.set_groups(&groups).map_err(|_| unmapped.clone())?;
        }
        LinuxSyscall.set_id(Uid::from_raw(uid), Gid::from_raw(gid)).map_err(|_| unmapped)?;
        overply_sys::seccomp::install(|has_listener| {
            seccomp::filter(has_listener && self.request.spec.root_misses_syncs)
        })
        .and_then(|listener| protocol::send(parent, &[0], listener.as_ref().map(AsFd::as_fd)))
        .cannot("install the seccomp filter")?;

        // An outer container may itself lack some of them.
        let held = rustix::thread::capabilities(None).cannot("read capabilities")?.permitted;
        let is_held = |capability: &Capability| {
            rustix::thread::CapabilitySet::from_name(&capability.to_string())
                .is_none_or(|bit| held.contains(bit))
        };
        let bounding: Capabilities = CAPABILITIES.into_iter().filter(is_held).collect();
        let own = if uid == 0 { bounding.clone() } else { Capabilities::new() };
        let mut capabilities = LinuxCapabilities::default();
        capabilities
            .set_bounding(Some(bounding))
            .set_effective(Some(own.clone()))
            .set_permitted(Some(own))
            .set_inheritable(Some(Capabilities::new()))
            .set_ambient(Some(Capabilities::new()));
        libcontainer::capabilities::drop_privileges(&capabilities, &LinuxSyscall).cannot("drop capabilities")
    }
}
