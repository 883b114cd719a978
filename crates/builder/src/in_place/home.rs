//! The engine's own directory. It is on the root filesystem, because files are renamed into it.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;

use overply_disk::OrDiskError;

use crate::{BuildError, Result};

/// Where Overply's own image has its programs. Commands see it, as they do under Kaniko.
pub const IMAGE_DIRECTORY: &str = "/kaniko";
/// The only place that a command does not take for its own, in any image.
pub const HOME: &str = "/.overply";
/// It outlasts the build: deleting it can take as long as the build did, and the container is thrown away.
pub(super) const TREE: &str = "/.overply/tree";
pub(super) const POD: &str = "/.overply/pod";
/// The mounts of a command before they are placed, and what they cover.
pub(super) const MOUNTS: &str = "/.overply/mounts";
/// A file whose times tell the filesystem's clock.
pub(super) const CLOCK: &str = "/.overply/clock";
/// There while the container's files are not all in their places. It lists the paths that stay.
pub(super) const JOURNAL: &str = "/.overply/journal";
/// There while the root may hold files of the stage.
pub(super) const TAKEN: &str = "/.overply/taken";

/// Keeps other builds in this container away from the root.
pub(super) struct Home {
    _lock: File,
}

impl Home {
    pub fn open() -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(HOME).or_cannot("create", HOME)?;
        let lock = File::open(HOME).or_cannot("open", HOME)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(BuildError::Refused("another in-place build is running in this container".into()))
            }
            result => Ok(result.map(|()| Self { _lock: lock }).or_cannot("lock", HOME)?),
        }
    }
}
