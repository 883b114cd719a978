//! The helper: the process that prepares for a container, and cleans up after it.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::exit;
use std::sync::OnceLock;

use overply_sys::process::{close_inherited_descriptors, fork_into_pid_namespace, reset_signal};
use rustix::fs::Mode;
use rustix::process::{Resource, getrlimit};

use crate::cgroup_view::CgroupView;
use crate::cgroups::Cgroups;
use crate::error::{Context, Error, Result};
use crate::in_root::Root;
use crate::init::Init;
use crate::network::Uplink;
use crate::protocol::{self, HELPER_NAME, JOINER_NAME};
use crate::stubs::Stubs;
use crate::supervisor::supervise;
use crate::watch::wait;
use crate::{filesystem, join, network_files};

/// The soft limit on open files, before the program raised it for its own needs.
pub(crate) static ORIGINAL_OPEN_FILES: OnceLock<Option<u64>> = OnceLock::new();

/// Call this first in `main`, before any thread starts. If a `Runtime` started this process,
/// it does its work and never returns.
pub fn enter_if_helper() {
    ORIGINAL_OPEN_FILES.get_or_init(|| getrlimit(Resource::Nofile).current);
    // If our parent had it ignored, no child's exit code could be read.
    reset_signal(libc::SIGCHLD);
    let serve: fn(&UnixStream) -> Result<()> = match std::env::args_os().next() {
        Some(name) if name == HELPER_NAME => serve,
        Some(name) if name == JOINER_NAME => join::serve,
        Some(name) if name == protocol::BARE_HELPER_NAME => crate::bare_helper::serve,
        _ => return,
    };
    rustix::process::umask(Mode::from_raw_mode(0o022));
    let Ok(socket) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else { exit(1) };
    if let Err(error) =
        close_inherited_descriptors().cannot("close inherited files").and_then(|()| serve(&socket))
    {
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
    let (mut request, stdin) =
        protocol::receive_request(socket).cannot("read the container's description")?;
    let spec = &mut request.spec;
    if spec.argv.is_empty() && spec.transfer.is_none() {
        return Err(Error::NoCommand);
    }
    spec.rootfs = spec.rootfs.canonicalize().cannot(format_args!("open {:?}", spec.rootfs))?;
    let scratch = File::open(&spec.scratch).cannot(format_args!("open {:?}", spec.scratch))?;
    scratch.lock_shared().cannot(format_args!("lock {:?}", spec.scratch))?;
    let root = Root::open(&spec.rootfs)?;
    let user = root.user(&spec.user)?;
    let uplink = Uplink::publishing(spec.network, &spec.ports)?;
    let (generated, link_covers) = filesystem::sort_out_links(&root, network_files::generate(spec, &uplink)?);
    spec.mounts.splice(0..0, generated);
    filesystem::settle_mounts(&root, &mut spec.mounts)?;

    let mut stubs = Stubs::default();
    if let Err(error) = stubs.create(&root, &spec.mounts, spec.like_docker_run) {
        return stubs.remove().and(Err(error));
    }
    let (mut cgroups, mut view) = (Cgroups::default(), CgroupView::of_this_process());
    let forked = cgroups
        .create(&spec.limits, &mut view)
        .and_then(|entrance| Ok((fork_into_pid_namespace(None).cannot("create a PID namespace")?, entrance)));
    let outcome = match forked {
        Ok((None, entrance)) => {
            // A path through /proc/self/fd must not lead the command out of its root.
            drop((scratch, root, stubs));
            let init = Init { request, user, uplink, link_covers, cgroups: view };
            protocol::send_report(socket, &supervise(socket, init, entrance, stdin));
            exit(0)
        }
        Ok((Some(supervisor), _)) => {
            drop(stdin);
            wait(supervisor).map(drop).map_err(Error::after_start)
        }
        Err(error) => Err(error),
    };
    cgroups.remove();
    outcome.and(stubs.remove().map_err(Error::after_start))
}
