//! A cgroup whose one job is to keep the container from all but Docker's default devices.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use overply_sys::process::{BpfInstruction, attach_device_filter, fork_into_pid_namespace};
use rustix::process::Pid;

const PREFIX: &str = "overply-";
/// An empty cgroup of this age lost its helper to a kill.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
/// null, zero, full, random, urandom, tty and ptmx.
const CHARACTER_DEVICES: [(i32, i32); 7] = [(1, 3), (1, 5), (1, 7), (1, 8), (1, 9), (5, 0), (5, 2)];
const PSEUDO_TERMINAL_MAJOR: i32 = 136;

pub(crate) struct DeviceCgroup {
    path: PathBuf,
    directory: File,
}

impl DeviceCgroup {
    /// Creates it below our own cgroup, whose limits thus still hold. `None` where the host does not allow it.
    pub(crate) fn create() -> Option<Self> {
        let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
        let mount = mounts.into_iter().find(|mount| mount.join("cgroup.controllers").exists())?;
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let parent = mount.join(memberships.lines().find_map(|line| line.strip_prefix("0::/"))?);
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
        remove_abandoned(&parent, now);
        let path = parent.join(format!("{PREFIX}{}", now.as_nanos()));
        fs::create_dir(&path).ok()?;
        let cgroup = Self { directory: File::open(&path).ok()?, path };
        if attach_device_filter(cgroup.directory.as_fd(), &program()).is_err() {
            cgroup.remove();
            return None;
        }
        Some(cgroup)
    }

    /// Being born in a cgroup is free, while moving into one waits for every processor.
    pub(crate) fn fork(&self) -> io::Result<Option<Pid>> {
        fork_into_pid_namespace(Some(self.directory.as_fd()))
    }

    pub(crate) fn remove(self) {
        // If it stays, a later container removes it as abandoned.
        let _ = fs::remove_dir(self.path);
    }
}

fn remove_abandoned(parent: &Path, now: Duration) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let born = entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse().ok());
        if born.is_some_and(|born| Duration::from_nanos(born) + ABANDONED_AFTER < now) {
            // The kernel refuses while it holds a process.
            let _ = fs::remove_dir(entry.path());
        }
    }
}

/// Allows creating any node, and opening the listed ones.
fn program() -> Vec<BpfInstruction> {
    const LOAD_WORD: u8 = 0x61;
    const SHIFT_RIGHT: u8 = 0x77;
    const AND: u8 = 0x57;
    const SET: u8 = 0xb7;
    const SKIP_UNLESS_EQUAL: u8 = 0x55;
    const SKIP_IF_EQUAL: u8 = 0x15;
    const EXIT: u8 = 0x95;
    const ACCESS_MKNOD: i32 = 1;
    const KIND_CHARACTER: i32 = 2;
    // Registers; the first holds the kernel's `struct bpf_cgroup_dev_ctx`.
    let (verdict, context, access, kind, major, minor) = (0, 1 << 4, 2, 3, 4, 5);
    let op = |code, registers, offset, immediate| BpfInstruction { code, registers, offset, immediate };
    let exit = op(EXIT, 0, 0, 0);
    let mut program = vec![
        op(LOAD_WORD, access | context, 0, 0),
        op(SHIFT_RIGHT, access, 0, 16),
        op(LOAD_WORD, kind | context, 0, 0),
        op(AND, kind, 0, 0xffff),
        op(LOAD_WORD, major | context, 4, 0),
        op(LOAD_WORD, minor | context, 8, 0),
        op(SET, verdict, 0, 1),
        op(SKIP_UNLESS_EQUAL, access, 1, ACCESS_MKNOD),
        exit,
        op(SKIP_IF_EQUAL, kind, 2, KIND_CHARACTER),
        op(SET, verdict, 0, 0),
        exit,
        op(SKIP_UNLESS_EQUAL, major, 1, PSEUDO_TERMINAL_MAJOR),
        exit,
    ];
    for (allowed_major, allowed_minor) in CHARACTER_DEVICES {
        program.push(op(SKIP_UNLESS_EQUAL, major, 2, allowed_major));
        program.extend([op(SKIP_UNLESS_EQUAL, minor, 1, allowed_minor), exit]);
    }
    program.extend([op(SET, verdict, 0, 0), exit]);
    program
}
