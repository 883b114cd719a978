//! The helper of a command that has no container. It adopts whatever the command leaves behind, and ends it.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;

use overply_sys::process::{fork, reset_signals};
use rustix::fs::{Gid, Uid};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, wait};

use crate::error::{Context, Error, Result};
use crate::exec;
use crate::in_root::Root;
use crate::limits::apply_ulimits;
use crate::protocol::{self, Request};
use crate::spec::Exit;
use crate::user::User;

pub(crate) fn serve(socket: &UnixStream) -> Result<()> {
    rustix::process::set_child_subreaper(Some(getpid())).cannot("adopt orphans")?;
    protocol::send(socket, &[0], None).cannot("reach the builder")?;
    let (request, _) = protocol::receive_request(socket).cannot("read the command's description")?;
    let user = Root::open(Path::new("/"))?.user(&request.spec.user)?;
    let Some(command) = fork(None).cannot("start the command")? else {
        let Err(error) = become_command(&request, &user);
        return Err(error);
    };
    let exit = supervise(command, socket).cannot("wait for the command");
    end_children().cannot("end the command's processes")?;
    protocol::send_report(socket, &exit.map_err(Error::after_start));
    Ok(())
}

fn become_command(request: &Request, user: &User) -> Result<Infallible> {
    let (spec, &User { uid, gid, .. }) = (&request.spec, user);
    rustix::process::setsid().cannot("start a session")?;
    rustix::stdio::dup2_stdin(File::open("/dev/null").cannot("open /dev/null")?)
        .cannot("connect the input")?;
    // Opening /dev/stdout checks the owner of the pipe.
    std::os::unix::fs::fchown(io::stdout(), Some(uid), None)
        .and_then(|()| std::os::unix::fs::fchown(io::stderr(), Some(uid), None))
        .cannot(format_args!("give the output to user {uid}"))?;
    apply_ulimits(request.open_files, &spec.limits.ulimits)?;
    std::env::set_current_dir(&spec.cwd).cannot(format_args!("enter {:?}", spec.cwd))?;
    let groups: Vec<Gid> = user.groups.iter().copied().map(Gid::from_raw).collect();
    rustix::thread::set_thread_groups(&groups)
        .and_then(|()| rustix::thread::set_thread_gid(Gid::from_raw(gid)))
        .and_then(|()| rustix::thread::set_thread_uid(Uid::from_raw(uid)))
        .cannot(format_args!("become {uid}:{gid}"))?;
    reset_signals();
    Err(exec::execute(spec, user, false))
}

/// Reaps orphans until the command ends. It is killed when the caller hangs up or dies.
fn supervise(command: Pid, socket: &UnixStream) -> io::Result<Exit> {
    let mut socket = socket.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        // The end of the input and an error both mean that nobody waits any more.
        let _ = socket.read_to_end(&mut Vec::new());
        rustix::process::kill_process(command, Signal::KILL)
    })?;
    loop {
        let ended = rustix::io::retry_on_intr(|| wait(WaitOptions::empty()))?;
        if let Some((_, status)) = ended.filter(|(pid, _)| *pid == command) {
            let signal = status.terminating_signal().map(|signal| Exit::Signal(signal as u8));
            return Ok(signal.unwrap_or(Exit::Code(status.exit_status().unwrap_or(1) as u8)));
        }
    }
}

/// Kills every child of this subreaper, and then their children, which have become its own.
pub(crate) fn end_children() -> io::Result<()> {
    loop {
        match wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => return Ok(()),
            Ok(Some(_)) => continue,
            other => other?,
        };
        let pids =
            fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        for child in pids.filter_map(Pid::from_raw).filter(|pid| parent_of(*pid) == Some(getpid())) {
            rustix::process::kill_process(child, Signal::KILL)?;
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    // The state and the parent follow the name, which may hold anything.
    let rest = stat.rsplit(|byte| *byte == b')').next()?;
    Pid::from_raw(str::from_utf8(rest).ok()?.split_whitespace().nth(1)?.parse().ok()?)
}
