//! Process-level calls for the container runtime.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use linux_raw_sys::general::{CLONE_INTO_CGROUP, clone_args, kernel_sigaction};
use rustix::process::Pid;

pub(crate) fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Forks the first process of a new PID namespace, inside the version 2 `cgroup` if one is given.
/// Gives `None` in the child. Refuses to fork a process that has several threads.
pub fn fork_into_pid_namespace(cgroup: Option<BorrowedFd<'_>>) -> io::Result<Option<Pid>> {
    fork_with(libc::CLONE_NEWPID, cgroup)
}

/// As [`fork_into_pid_namespace`], without a new namespace.
pub fn fork(cgroup: Option<BorrowedFd<'_>>) -> io::Result<Option<Pid>> {
    fork_with(0, cgroup)
}

fn fork_with(namespaces: libc::c_int, cgroup: Option<BorrowedFd<'_>>) -> io::Result<Option<Pid>> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("cannot fork a process that has several threads"));
    }
    let pid = if let Some(cgroup) = cgroup {
        // SAFETY: it holds only integers.
        let mut args: clone_args = unsafe { std::mem::zeroed() };
        args.flags = namespaces as u64 | CLONE_INTO_CGROUP;
        args.exit_signal = libc::SIGCHLD as u64;
        args.cgroup = cgroup.as_raw_fd() as u64;
        // SAFETY: no memory is shared, and no other thread can hold a lock that the child inherits.
        unsafe { libc::syscall(libc::SYS_clone3, &raw const args, size_of_val(&args)) }
    } else {
        // Outer containers often refuse clone3, so the older call serves wherever it can.
        let flags = (namespaces | libc::SIGCHLD) as usize;
        // SAFETY: as above; a null stack makes it a fork.
        unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) }
    };
    Ok(Pid::from_raw(check(pid)? as i32))
}

/// Gives this process mount, cgroup, IPC and UTS namespaces of its own, and a network namespace if asked.
pub fn unshare_container_namespaces(network: bool) -> io::Result<()> {
    let network = if network { libc::CLONE_NEWNET } else { 0 };
    let flags = libc::CLONE_NEWNS | libc::CLONE_NEWCGROUP | libc::CLONE_NEWIPC | libc::CLONE_NEWUTS | network;
    // SAFETY: none of these flags touches memory or the descriptor table.
    check(unsafe { libc::unshare(flags) }.into()).map(drop)
}

/// Closes the descriptors above standard error that this process inherited. The standard library opens
/// everything close-on-exec, so a descriptor without that flag belongs to no value.
pub fn close_inherited_descriptors() -> io::Result<()> {
    for entry in std::fs::read_dir("/proc/self/fd")? {
        let number = entry?.file_name().to_str().and_then(|name| name.parse::<i32>().ok());
        let Some(fd) = number.filter(|fd| *fd > 2) else { continue };
        // SAFETY: reading flags is harmless, and nothing owns a descriptor that is closed here.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::close(fd);
            }
        }
    }
    Ok(())
}

/// Sends any signal, real-time ones included, to the process behind a pidfd.
pub fn send_signal(process: BorrowedFd<'_>, signal: i32) -> io::Result<()> {
    // SAFETY: no pointer is passed.
    check(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, process.as_raw_fd(), signal, 0usize, 0usize) })
        .map(drop)
}

/// Forks, and returns only in the child. The parent keeps no descriptor but the standard three, passes every
/// signal on, reaps orphans, and ends with the child's code as a shell reports it.
pub fn fork_below_init() -> io::Result<()> {
    let all = u64::MAX;
    // SAFETY: the kernel reads a set of that size, and is given nowhere to write.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const all, 0usize, size_of_val(&all))
    };
    let Some(child) = fork(None)?.map(Pid::as_raw_pid) else { return Ok(()) };
    // SAFETY: this never returns, so no owner of a descriptor runs again. The kernel writes only to `status`.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0);
        loop {
            let signal =
                libc::syscall(libc::SYS_rt_sigtimedwait, &raw const all, 0usize, 0usize, size_of_val(&all));
            if signal > 0 && signal as i32 != libc::SIGCHLD {
                libc::kill(child, signal as i32);
            }
            let mut status = 0;
            while let ended @ 1.. = libc::waitpid(-1, &raw mut status, libc::WNOHANG) {
                if ended == child {
                    let is_killed = libc::WIFSIGNALED(status);
                    libc::_exit(if is_killed {
                        128 + libc::WTERMSIG(status)
                    } else {
                        libc::WEXITSTATUS(status)
                    });
                }
            }
        }
    }
}

/// Undoes ignored and blocked signals, which would otherwise survive `execute`.
pub fn reset_signals() {
    (1..=libc::SIGRTMAX()).for_each(reset_signal);
    let none = 0u64;
    // SAFETY: the kernel reads a set of that size, and is given nowhere to write.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            libc::SIG_SETMASK,
            &raw const none,
            0usize,
            size_of_val(&none),
        )
    };
}

/// Gives a signal its default action. The C library would refuse that for 32 and 33, which its `posix_spawn` ignores.
pub fn reset_signal(signal: i32) {
    // SAFETY: all zeros is the default action, which runs none of our code. Numbers that cannot be set just fail.
    unsafe {
        let default: kernel_sigaction = std::mem::zeroed();
        libc::syscall(libc::SYS_rt_sigaction, signal, &raw const default, 0usize, size_of::<u64>());
    }
}

/// `execve`, without the C library's search and its fallback to a shell. Returns only on failure.
pub fn execute(program: &CStr, arguments: &[CString], environment: &[CString]) -> io::Error {
    let pointers = |strings: &[CString]| -> Vec<*const libc::c_char> {
        strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
    };
    let (arguments, environment) = (pointers(arguments), pointers(environment));
    // SAFETY: both arrays end in null and point at strings that outlive the call.
    unsafe { libc::execve(program.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
    io::Error::last_os_error()
}

/// One eBPF instruction.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct BpfInstruction {
    pub code: u8,
    /// The destination in the low four bits, the source in the high four.
    pub registers: u8,
    pub offset: i16,
    pub immediate: i32,
}

/// Makes `program` judge every use of a device by the processes of a version 2 cgroup.
pub fn attach_device_filter(cgroup: BorrowedFd<'_>, program: &[BpfInstruction]) -> io::Result<()> {
    const PROG_LOAD: libc::c_int = 5;
    const PROG_ATTACH: libc::c_int = 8;
    const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
    const ATTACH_CGROUP_DEVICE: u32 = 6;
    const ALLOW_MULTI: u32 = 2;
    #[repr(C)]
    struct Load {
        kind: u32,
        count: u32,
        instructions: u64,
        license: u64,
    }
    let load = Load {
        kind: PROG_TYPE_CGROUP_DEVICE,
        count: u32::try_from(program.len()).map_err(io::Error::other)?,
        instructions: program.as_ptr() as u64,
        license: c"MIT".as_ptr() as u64,
    };
    // SAFETY: `load` is a prefix of union bpf_attr whose pointers outlive the call; the result is a new descriptor.
    let loaded = unsafe {
        let fd = check(libc::syscall(libc::SYS_bpf, PROG_LOAD, &raw const load, size_of::<Load>()))?;
        OwnedFd::from_raw_fd(fd as i32)
    };
    let attach = [cgroup.as_raw_fd() as u32, loaded.as_raw_fd() as u32, ATTACH_CGROUP_DEVICE, ALLOW_MULTI];
    // SAFETY: `attach` is a prefix of union bpf_attr without pointers.
    check(unsafe { libc::syscall(libc::SYS_bpf, PROG_ATTACH, attach.as_ptr(), size_of_val(&attach)) })
        .map(drop)
}
