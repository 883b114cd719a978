//! Our binary in a form that nobody can change.
//!
//! A container's command can be a link to `/proc/self/exe`. That starts the helper's binary inside the container,
//! whose root can then reach the file through `/proc/PID/exe`.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libcontainer::syscall::Syscall;
use libcontainer::syscall::linux::{LinuxSyscall, MountAttr};
use rustix::fs::{CWD, MemfdFlags, SealFlags};
use rustix::mount::{MountAttrFlags, OpenTreeFlags};

const RUNNING: &str = "/proc/self/exe";

/// It serves this process and its children, until they execute it.
pub(crate) fn path() -> io::Result<PathBuf> {
    static BINARY: OnceLock<OwnedFd> = OnceLock::new();
    if let Some(binary) = BINARY.get() {
        return Ok(path_of(binary));
    }
    // The slow way is for a binary that has lost its name, as in an upgrade.
    let binary = mount_read_only().or_else(|_| sealed_copy())?;
    Ok(path_of(BINARY.get_or_init(|| binary)))
}

/// The mount is attached nowhere.
fn mount_read_only() -> io::Result<OwnedFd> {
    // The link itself leads to a mount of the namespace that we have left, which cannot be cloned.
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let mount = rustix::mount::open_tree(CWD, fs::read_link(RUNNING)?, flags)?;
    let identity = |path: &Path| path.metadata().map(|found| (found.dev(), found.ino()));
    if identity(&path_of(&mount))? != identity(RUNNING.as_ref())? {
        return Err(io::ErrorKind::NotFound.into());
    }
    let attr_set = MountAttrFlags::MOUNT_ATTR_RDONLY.bits().into();
    let change = MountAttr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    LinuxSyscall
        .mount_setattr(
            mount.as_fd(),
            Path::new(""),
            libc::AT_EMPTY_PATH as u32,
            &change,
            size_of::<MountAttr>(),
        )
        .map_err(io::Error::other)?;
    Ok(mount)
}

fn sealed_copy() -> io::Result<OwnedFd> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut copy = File::from(rustix::fs::memfd_create("overply", flags)?);
    io::copy(&mut File::open(RUNNING)?, &mut copy)?;
    rustix::fs::fcntl_add_seals(
        &copy,
        SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL,
    )?;
    // A file that is open for writing may not be executed.
    Ok(File::open(path_of(&copy))?.into())
}

fn path_of(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_runs_and_cannot_be_written() {
        let copy = sealed_copy().unwrap();
        assert!(std::process::Command::new(path_of(&copy)).arg("--list").output().unwrap().status.success());
        assert!(fs::write(path_of(&copy), "other").is_err());
    }
}
