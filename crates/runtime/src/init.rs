//! The container's first process, from its birth until it becomes the command.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use libcontainer::oci_spec::runtime::{Capabilities, Capability, LinuxCapabilities};
use libcontainer::syscall::Syscall;
use libcontainer::syscall::linux::LinuxSyscall;
use nix::unistd::{Gid, Uid};
use overply_sys::process;

use crate::error::{Context, Error, Result};
use crate::protocol::Request;
use crate::spec::Network;
use crate::user::User;
use crate::{exec, filesystem, seccomp, terminal};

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

pub(crate) struct Init {
    pub request: Request,
    pub user: User,
    /// Whether a cgroup keeps the container from the host's devices.
    pub devices_filtered: bool,
}

impl Init {
    pub(crate) fn become_command(&self, socket: &UnixStream, stdin: Option<OwnedFd>) -> Result<Infallible> {
        let spec = &self.request.spec;
        let isolated = spec.network == Network::None;
        rustix::process::setsid().cannot("start a session")?;
        process::unshare_container_namespaces(isolated).cannot("create namespaces")?;
        LinuxSyscall
            .set_hostname(&spec.hostname)
            .cannot(format_args!("set the host name {:?}", spec.hostname))?;
        if isolated {
            process::raise_loopback().cannot("bring up the loopback interface")?;
            // As under Docker, any user may open any port there. An outer container may forbid the setting.
            let _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
        }
        let may_set_groups =
            !std::fs::read_to_string("/proc/self/setgroups").is_ok_and(|s| s.trim() == "deny");
        filesystem::enter(spec, self.devices_filtered)?;
        self.connect_stdio(socket, stdin)?;
        self.drop_privileges(may_set_groups)?;
        process::reset_signal_actions();
        Err(exec::execute(spec, &self.user, self.request.terminal.is_some()))
    }

    fn connect_stdio(&self, socket: &UnixStream, stdin: Option<OwnedFd>) -> Result<()> {
        let has_input = stdin.is_some();
        if let Some(size) = self.request.terminal {
            let console = socket.try_clone().cannot("create a terminal")?.into_raw_fd();
            libcontainer::tty::setup_console(&LinuxSyscall, console, true).cannot("create a terminal")?;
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

    fn drop_privileges(&self, may_set_groups: bool) -> Result<()> {
        let User { uid, gid, ref groups, .. } = self.user;
        let unmapped = Error::UnmappedUser { uid, gid };
        if may_set_groups {
            let groups: Vec<Gid> = groups.iter().copied().map(Gid::from_raw).collect();
            LinuxSyscall.set_groups(&groups).map_err(|_| unmapped.clone())?;
        }
        LinuxSyscall.set_id(Uid::from_raw(uid), Gid::from_raw(gid)).map_err(|_| unmapped)?;
        process::install_seccomp_filter(&seccomp::filter()).cannot("install the seccomp filter")?;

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
