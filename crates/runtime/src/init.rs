//! The container's first process, from its birth until it becomes the command.

use std::convert::Infallible;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use libcontainer::syscall::Syscall;
use libcontainer::syscall::linux::LinuxSyscall;
use overply_sys::process;

use crate::cgroup_view::CgroupView;
use crate::error::{Context, Result};
use crate::filesystem::{self, Extras};
use crate::launch::{Launch, may_set_groups};
use crate::network::{self, Uplink};
use crate::protocol::{self, Request};
use crate::spec::Mount;
use crate::user::User;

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
        supervisor: &UnixStream,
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
        let may_set_groups = may_set_groups();
        let extras = Extras {
            devices_filtered,
            shares_network,
            link_covers: &self.link_covers,
            cgroups: &self.cgroups,
        };
        filesystem::enter(spec, &extras)?;
        Launch { request: &self.request, user: &self.user, may_set_groups, is_first: true }
            .finish(socket, supervisor, stdin)
    }
}
