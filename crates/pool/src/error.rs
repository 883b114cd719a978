//! Why there is no pool, or why it failed.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

/// Below this, the host's disk is taken to be the cause of a failure.
const NEARLY_FULL_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the pool is not available: {0}")]
    Unavailable(#[from] Unavailable),
    #[error("no space left on the disk that holds {}; free some and try again", .0.display())]
    HostFull(PathBuf),
    #[error("{} is attached to a loop device that this process cannot open", .0.display())]
    InUseElsewhere(PathBuf),
    #[error("{} has shut down after failed writes; stop the containers that use it, and try again", .0.display())]
    ShutDown(PathBuf),
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

/// What this host lacks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("it needs root")]
    NotRoot,
    #[error("mkfs.xfs is not installed")]
    NoMkfs,
    #[error("mkfs.xfs failed: {0}")]
    MkfsFailed(String),
    #[error("mkfs.xfs turns on features that Linux 5.12 cannot mount")]
    FeaturesTooNew,
    #[error("no loop device can be attached: {0}")]
    NoLoopDevice(String),
    #[error("the kernel does not mount XFS: {0}")]
    NoXfs(String),
    #[error("the store's filesystem has no sparse files")]
    NoSparseFiles,
    #[error("the store's filesystem has less than 256 MiB free")]
    TooLittleSpace,
}

impl Unavailable {
    /// The fix, in one line.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::NotRoot => "run as root, or keep the store on XFS or Btrfs",
            Self::NoMkfs | Self::MkfsFailed(_) => "install xfsprogs, or keep the store on XFS or Btrfs",
            Self::FeaturesTooNew => "upgrade Overply, or keep the store on XFS or Btrfs",
            Self::NoLoopDevice(_) => "load the loop module; in a container, run privileged",
            Self::NoXfs(_) => "load the xfs module, or keep the store on Btrfs",
            Self::NoSparseFiles => "keep the store on ext4, XFS or Btrfs",
            Self::TooLittleSpace => "free some space, or keep the store on a larger disk",
        }
    }
}

impl Error {
    /// A failure around the pool's file. The loop device reports a full disk as a plain I/O error.
    pub(crate) fn of(action: &'static str, image: &Path, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        let nearly_full = host_free_bytes(image).is_ok_and(|free| free < NEARLY_FULL_BYTES);
        if nearly_full || cause.kind() == io::ErrorKind::StorageFull {
            return Self::HostFull(image.to_owned());
        }
        Self::Io { action, path: image.to_owned(), cause }
    }
}

pub(crate) fn host_free_bytes(path: &Path) -> io::Result<u64> {
    let host = rustix::fs::statvfs(path)?;
    Ok(host.f_bavail * host.f_frsize)
}
