//! The pool while it is mounted.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use overply_sys::loop_device;
use rustix::io::Errno;

use crate::error::host_free_bytes;
use crate::pool::BLOCK_SIZE;
use crate::{Error, Result};

/// What the pool leaves of the host's disk, so that the store's database still works when the pool is full.
const HOST_MARGIN_BYTES: u64 = 64 << 20;
/// XFS's own default reserve, which it needs to delete from a full filesystem.
const MIN_WITHHELD_BLOCKS: u64 = 8192;

const FLUSH_DELAY: Duration = Duration::from_millis(30);

/// A mounted pool. Dropping this value does not unmount it.
#[derive(Debug)]
pub struct Mounted {
    image: PathBuf,
    /// Open from the start: the kernel reports a failed write only to descriptors that are older than it.
    root: File,
    /// It also reports it only once, while the lost data may be any thread's.
    failure: Mutex<Option<Errno>>,
}

impl Mounted {
    pub(crate) fn new(image: &Path, directory: &Path, device: &str) -> Result<Self> {
        let root = File::open(directory).map_err(|error| Error::of("open", image, error))?;
        let mounted = Self { image: image.to_owned(), root, failure: Mutex::new(None) };
        // By default this mount would retry a failed write for ever; its log makes giving up safe.
        for errno in ["EIO", "ENOSPC"] {
            let _ = fs::write(format!("/sys/fs/xfs/{device}/error/metadata/{errno}/max_retries"), "3");
        }
        mounted.follow_host_space().map_err(|error| Error::of("open", image, error))?;
        Ok(mounted)
    }

    /// Makes everything in the pool durable. Fails if any write has been lost since it was mounted.
    pub fn sync(&self) -> Result<()> {
        let mut failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        if failure.is_none() {
            *failure = self.sync_both_levels().err();
        }
        match *failure {
            Some(errno) => Err(Error::of("write to", &self.image, errno)),
            None => self.follow_host_space().map_err(|error| Error::of("write to", &self.image, error)),
        }
    }

    /// Returns all free space to the host now. Otherwise that happens by itself, within about half a minute
    /// or at the last unmount, but not for what was deleted just before a crash.
    pub fn trim(&self) -> Result<()> {
        self.sync()?;
        match loop_device::trim(&self.root) {
            Err(error) if error.kind() != io::ErrorKind::Unsupported => {
                Err(Error::of("trim", &self.image, error))
            }
            _ => Ok(()),
        }
    }

    /// XFS first writes all it has into the host's cache of the pool's file, and only then has that
    /// flushed. Flushing it meanwhile keeps the disk busy from the start.
    fn sync_both_levels(&self) -> rustix::io::Result<()> {
        let image = self.image.clone();
        let _flushing = overply_disk::keep_flushing(FLUSH_DELAY, move || drop(flush_file(&image)));
        rustix::fs::syncfs(&self.root)
    }

    /// Makes the pool offer only the space that the host has. A writer that fills the disk then gets ENOSPC
    /// from `write`, instead of losing its data later.
    fn follow_host_space(&self) -> io::Result<()> {
        let host_free = host_free_bytes(&self.image)?;
        let allowed = host_free.saturating_sub(HOST_MARGIN_BYTES).max(host_free / 2) / u64::from(BLOCK_SIZE);
        let free = rustix::fs::fstatvfs(&self.root)?.f_bavail + loop_device::xfs_withheld_blocks(&self.root)?;
        loop_device::xfs_withhold_blocks(&self.root, free.saturating_sub(allowed).max(MIN_WITHHELD_BLOCKS))
    }
}

/// Writes out the host's cache of the pool's file.
pub(crate) fn flush_file(image: &Path) -> io::Result<()> {
    File::open(image)?.sync_data()
}
