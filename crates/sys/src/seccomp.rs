//! Seccomp filters, and the calls that one hands to another process.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::Pid;

use crate::process::check;

/// Installs a filter. It needs CAP_SYS_ADMIN because it leaves `no_new_privs` unset, so that set-uid
/// programs keep working. Gives the descriptor for a [`Listener`], unless an outer container's filter has
/// one: the calls that would be handed over then fail with ENOSYS. So `filter` is told whether there will be one.
pub fn install(filter: impl Fn(bool) -> Vec<libc::sock_filter>) -> io::Result<Option<OwnedFd>> {
    let install = |flags: libc::c_ulong| {
        let mut filter = filter(flags != 0);
        let len = u16::try_from(filter.len()).map_err(io::Error::other)?;
        let program = libc::sock_fprog { len, filter: filter.as_mut_ptr() };
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW | flags;
        // SAFETY: the kernel only reads `len` instructions from the pointer.
        check(unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
        })
    };
    // From Linux 5.19, a signal need not cut short a call that is being served.
    let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    match install(listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(listen)) {
        // SAFETY: with that flag, the result is a new descriptor.
        Ok(fd) => Ok(Some(unsafe { OwnedFd::from_raw_fd(fd as i32) })),
        Err(_) => install(0).map(|_| None),
    }
}

/// Receives the calls for which a filter gives `SECCOMP_RET_USER_NOTIF`.
pub struct Listener(pub OwnedFd);

/// A system call that waits for its answer.
pub struct Call {
    id: u64,
    pub thread: Pid,
    pub data: libc::seccomp_data,
}

impl Listener {
    /// Waits for a call. Gives `None` once no process is left to make one.
    pub fn receive(&self) -> io::Result<Option<Call>> {
        use rustix::event::{PollFd, PollFlags, poll};
        loop {
            let mut polled = [PollFd::new(&self.0, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
            if !polled[0].revents().contains(PollFlags::IN) {
                return Ok(None);
            }
            // SAFETY: it holds only integers.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: `seccomp_notif` is this request's structure.
            let result =
                unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) };
            match (check(result.into()), Pid::from_raw(call.pid as i32)) {
                (Ok(_), Some(thread)) => return Ok(Some(Call { id: call.id, thread, data: call.data })),
                (Err(error), _) if !matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {
                    return Err(error);
                }
                // A signal took the call back.
                _ => {}
            }
        }
    }

    /// Makes the call return `result`.
    pub fn answer(&self, call: Call, result: Result<i64, Errno>) {
        let error = result.err().map_or(0, |errno| -errno.raw_os_error());
        self.send(libc::seccomp_notif_resp { id: call.id, val: result.unwrap_or(0), error, flags: 0 });
    }

    /// Lets the kernel carry the call out after all.
    pub fn resume(&self, call: Call) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.send(libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags });
    }

    fn send(&self, answer: libc::seccomp_notif_resp) {
        // SAFETY: `seccomp_notif_resp` is this request's structure. It fails only if the caller no longer waits.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
    }

    /// Copies `fd` into the calling process, and gives its number there.
    pub fn give(&self, call: &Call, fd: BorrowedFd<'_>, close_on_exec: bool) -> io::Result<i64> {
        let newfd_flags = if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
        let gift = libc::seccomp_notif_addfd {
            id: call.id,
            flags: 0,
            srcfd: fd.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags,
        };
        // SAFETY: `seccomp_notif_addfd` is this request's structure.
        check(
            unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const gift) }
                .into(),
        )
    }
}

impl Call {
    /// Reads the caller's memory. Its other threads may change that at any time.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: the kernel writes only to `buffer`, and checks the other address.
        let count = unsafe { libc::process_vm_readv(self.thread.as_raw_pid(), &ours, 1, &theirs, 1, 0) };
        if check(count as _)? as usize == buffer.len() { Ok(()) } else { Err(Errno::FAULT.into()) }
    }
}
