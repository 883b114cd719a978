//! The pool while it is mounted.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use overply_sys::loop_device;
use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;

use crate::error::host_free_bytes;
use crate::{Error, Result};

/// What the pool leaves of the host's disk, so that the store's database still works when the pool is full.
const HOST_MARGIN_BYTES: u64 = 64 << 20;
/// XFS's own default reserve, which it needs to delete from a full filesystem.
const MIN_WITHHELD_BLOCKS: u64 = 8192;

const FLUSH_DELAY: Duration = Duration::from_millis(30);

/// A mounted pool. Dropping this value does not unmount it.
#[derive(Debug)]
pub struct Mounted {
    own: Watch,
    /// Whether this process mounted it first, and has not used it yet.
    is_fresh: AtomicBool,
}

impl Mounted {
    pub(crate) fn open(image: &Path, directory: &Path, is_fresh: bool) -> Result<Self> {
        Ok(Self { own: Watch::open(image, CWD, directory)?, is_fresh: is_fresh.into() })
    }

    /// XFS does that when it cannot write for long. [`Pool::mount`](crate::Pool::mount) then gives a mount that works.
    pub fn has_shut_down(&self) -> bool {
        rustix::fs::fstat(&self.own.root).is_err_and(|error| error == Errno::IO)
    }

    pub fn watch(&self) -> Result<Watch> {
        let watch = Watch::open(&self.own.image, &self.own.root, Path::new("."))?;
        if self.is_fresh.swap(false, Ordering::Relaxed) {
            watch.begun.call_once(|| ());
        }
        Ok(watch)
    }

    /// Offers what the host has free now. Opening and syncing a [`Watch`] do that too.
    pub fn follow_host_space(&self) {
        if let Err(error) = self.own.follow_host_space() {
            tracing::debug!(%error, "the pool offers as much space as before");
        }
    }

    /// Returns all free space to the host now. Otherwise that happens by itself, within about half a minute
    /// or at the last unmount, but not for what was deleted just before a crash.
    pub fn trim(&self) -> Result<()> {
        let watch = self.watch()?;
        watch.begin();
        watch.sync()?;
        match loop_device::trim(&self.own.root) {
            Err(error) if error.kind() != io::ErrorKind::Unsupported => {
                Err(Error::of("trim", &self.own.image, error))
            }
            _ => Ok(()),
        }
    }
}

/// Tells one user of the pool, such as a build, of the writes that were lost since it began.
#[derive(Debug)]
pub struct Watch {
    image: PathBuf,
    /// Its own: the kernel reports a failed write once to each descriptor that is older than the failure.
    root: File,
    begun: Once,
    /// Kept, because the lost data may be that of any of the user's threads.
    failure: Mutex<Option<Errno>>,
}

impl Watch {
    fn open(image: &Path, base: impl AsFd, root: &Path) -> Result<Self> {
        let root = rustix::fs::openat(base, root, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
        let root = root.map_err(|error| Error::of("open", image, error))?.into();
        let watch = Self { image: image.to_owned(), root, begun: Once::new(), failure: Mutex::new(None) };
        watch.follow_host_space().map_err(|error| Error::of("open", image, error))?;
        Ok(watch)
    }

    /// Call it before the first write that matters. The kernel also reports a loss that nobody has asked about
    /// yet, however old, and only a sync clears that. Later calls do nothing.
    pub fn begin(&self) {
        self.begun.call_once(|| {
            if let Err(error) = rustix::fs::syncfs(&self.root) {
                tracing::debug!(%error, "an earlier user of the pool has lost a write");
            }
        });
    }

    /// Makes everything in the pool durable. Once that has failed, it always does.
    pub fn sync(&self) -> Result<()> {
        let mut failure = self.failure.lock();
        *failure = failure.or_else(|| self.sync_both_levels().err());
        let synced = failure.map_or_else(|| self.follow_host_space(), |errno| Err(errno.into()));
        synced.map_err(|error| Error::of("write to", &self.image, error))
    }

    /// XFS first writes all it has into the host's cache of the pool's file, and only then has that
    /// flushed. Flushing it meanwhile keeps the disk busy from the start.
    fn sync_both_levels(&self) -> rustix::io::Result<()> {
        let image = self.image.clone();
        let _flushing = overply_disk::keep_flushing(FLUSH_DELAY, move || flush_file(&image));
        rustix::fs::syncfs(&self.root)
    }

    /// Makes the pool offer only the space that the host has. A writer that fills the disk then gets ENOSPC
    /// from `write`, instead of losing its data later.
    fn follow_host_space(&self) -> io::Result<()> {
        let host_free = host_free_bytes(&self.image)?;
        let pool = rustix::fs::fstatvfs(&self.root)?;
        let allowed = host_free.saturating_sub(HOST_MARGIN_BYTES).max(host_free / 2) / pool.f_frsize;
        let free = pool.f_bavail + loop_device::xfs_withheld_blocks(&self.root)?;
        loop_device::xfs_withhold_blocks(&self.root, free.saturating_sub(allowed).max(MIN_WITHHELD_BLOCKS))
    }
}

pub(crate) fn is_shut_down(root: &Path) -> bool {
    rustix::fs::stat(root).is_err_and(|error| error == Errno::IO)
}

/// Writes out the host's cache of the pool's file, ahead of the sync that reports any failure.
pub(crate) fn flush_file(image: &Path) {
    if let Err(error) = File::open(image).and_then(|file| file.sync_data()) {
        tracing::debug!(%error, "cannot flush the pool's file");
    }
}
