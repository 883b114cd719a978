//! A user namespace for a root that lacks CAP_SYS_ADMIN. Every id stands for itself in it.

use std::io::{self, Read, Write};

use rustix::mount::{MountFlags, MountPropagationFlags};
use rustix::process::{Pid, WaitOptions};
use rustix::thread::UnshareFlags;

use crate::process::{fork, fork_into_pid_namespace};
use crate::user_namespace::IdKind;

/// There is no way back, so a child first tries whether a container could be started from there.
pub(crate) fn enter() -> io::Result<()> {
    finish(fork(None)?, || {
        enter_untried()?;
        // SAFETY: only `FILES` can make unsharing unsound, by splitting the descriptor table.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
        rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        // The kernel refuses this where parts of /proc are masked, as in most containers.
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        let mount_proc = || Ok(rustix::mount::mount("proc", "/proc", "proc", flags, None)?);
        finish(fork_into_pid_namespace(None)?, mount_proc)
    })?;
    enter_untried()
}

fn enter_untried() -> io::Result<()> {
    let (process, (mut entered, mut announcer)) = (std::process::id(), io::pipe()?);
    // Only a process outside the namespace may map more than one id.
    let Some(mapper) = fork(None)? else {
        drop(announcer);
        return finish(None, || {
            entered.read_exact(&mut [0])?;
            let write =
                |kind: IdKind| std::fs::write(format!("/proc/{process}/{}_map", kind.word()), map(kind));
            [IdKind::User, IdKind::Group].into_iter().try_for_each(write)
        });
    };
    // SAFETY: as above.
    let unshared = unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER) };
    let announced = unshared.map_err(io::Error::from).and_then(|()| announcer.write_all(&[0]));
    drop(announcer);
    announced.and(wait_for(mapper))
}

/// The highest id is left out, so that the namespace is not taken for the host's.
fn map(kind: IdKind) -> String {
    let line = |range: std::ops::Range<u64>| {
        format!("{0} {0} {1}\n", range.start, range.end.min(u64::from(u32::MAX) - 1) - range.start)
    };
    kind.mapped().into_iter().map(line).collect()
}

/// After a fork: the child does `work` and exits, and the parent gets its outcome.
fn finish(child: Option<Pid>, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let Some(child) = child else {
        let code = work().err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EIO));
        // SAFETY: leaving at once keeps the parent's buffers and exit handlers from running twice.
        unsafe { libc::_exit(code) }
    };
    wait_for(child)
}

fn wait_for(child: Pid) -> io::Result<()> {
    let ended = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()))?;
    match ended.and_then(|(_, status)| status.exit_status()) {
        Some(0) => Ok(()),
        code => Err(io::Error::from_raw_os_error(code.unwrap_or(libc::EPERM))),
    }
}
