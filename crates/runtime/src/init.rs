//! The container's first process, from its birth until it becomes the command.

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
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::cgroup_view::CgroupView;
use crate::error::{Context, Error, Result};
use crate::filesystem::{self, Extras};
use crate::limits::apply_ulimits;
use crate::network::{self, Uplink};
use crate::protocol::{self, Request};
use crate::spec::Mount;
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

pub(crate) struct Init {
    pub request: Request,
    pub user: User,
    pub uplink: Uplink,
    /// Files to mount on links themselves.
    pub link_covers: Vec<Mount>,
    pub cgroups: CgroupView,
}

impl Init {
    /// `devices_filtered` says whether a cgroup keeps the container from the host's devices.
    pub(crate) fn become_command(
        &self,
        socket: &UnixStream,
        mut supervisor: &UnixStream,
        stdin: Option<OwnedFd>,
        devices_filtered: bool,
    ) -> Result<Infallible> {
        let spec = &self.request.spec;
        let shares_network = self.uplink.is_shared();
        rustix::process::setsid().cannot("start a session")?;
        process::unshare_container_namespaces(!shares_network).cannot("create namespaces")?;
        if !shares_network {
            // This comes first, so that pasta starts while the rest is set up.
            network::prepare_namespace()?;
            File::open("/proc/self/ns/net")
                .and_then(|namespace| protocol::send(supervisor, &[0], Some(namespace.as_fd())))
                .cannot("hand over the network namespace")?;
        }
        LinuxSyscall
            .set_hostname(&spec.hostname)
            .cannot(format_args!("set the host name {:?}", spec.hostname))?;
        let may_set_groups =
            !std::fs::read_to_string("/proc/self/setgroups").is_ok_and(|s| s.trim() == "deny");
        let extras = Extras {
            devices_filtered,
            shares_network,
            link_covers: &self.link_covers,
            cgroups: &self.cgroups,
        };
        filesystem::enter(spec, &extras)?;
        self.connect_stdio(socket, stdin)?;
        self.set_limits()?;
        self.drop_privileges(supervisor, may_set_groups)?;
        supervisor.read_exact(&mut [0]).cannot("wait for the network")?;
        process::reset_signals();
        Err(exec::execute(spec, &self.user, self.request.terminal.is_some()))
    }

    /// Raising a hard limit takes a privilege that is dropped next.
    fn set_limits(&self) -> Result<()> {
        if let current @ Some(_) = self.request.open_files {
            setrlimit(Resource::Nofile, Rlimit { current, ..getrlimit(Resource::Nofile) })
                .cannot("restore the limit on open files")?;
        }
        apply_ulimits(&self.request.spec.limits.ulimits)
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

    fn drop_privileges(&self, supervisor: &UnixStream, may_set_groups: bool) -> Result<()> {
        let User { uid, gid, ref groups, .. } = self.user;
        let unmapped = Error::UnmappedUser { uid, gid };
        if may_set_groups {
            let groups: Vec<Gid> = groups.iter().copied().map(Gid::from_raw).collect();
            LinuxSyscall.set_groups(&groups).map_err(|_| unmapped.clone())?;
        }
        LinuxSyscall.set_id(Uid::from_raw(uid), Gid::from_raw(gid)).map_err(|_| unmapped)?;
        overply_sys::seccomp::install(|has_listener| {
            seccomp::filter(has_listener && self.request.spec.root_misses_syncs)
        })
        .and_then(|listener| protocol::send(supervisor, &[0], listener.as_ref().map(AsFd::as_fd)))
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
