//! The pool's file, and mounting it on the device that all its users share.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use overply_sys::loop_device::LoopDevice;
use overply_sys::user_namespace::{self, Ids};
use rustix::mount::{self, MountFlags, UnmountFlags};
use tempfile::TempPath;

use crate::format::{attach, format};
use crate::mounted::{flush_file, is_shut_down};
use crate::{Error, Mounted, Result, Unavailable};

/// `nouuid` lets a copy of a store be used beside its original; `discard` returns freed space to the host.
const MOUNT_OPTIONS: &std::ffi::CStr = c"nouuid,discard,logbsize=256k";
const DETACH_PATIENCE: Duration = Duration::from_secs(30);
/// How long XFS tries a failed write of its own again before it shuts down. By default it would never stop.
const RETRY_SECONDS: &str = "30";

/// The pool's file, which need not exist yet.
#[derive(Clone, Debug)]
pub struct Pool {
    image: PathBuf,
}

impl Pool {
    pub fn new(image: impl Into<PathBuf>) -> Self {
        Self { image: image.into() }
    }

    pub fn exists(&self) -> bool {
        self.image.exists()
    }

    /// The space that the pool takes on the host.
    pub fn disk_usage(&self) -> Result<u64> {
        self.image.metadata().map(|found| found.blocks() * 512).map_err(|e| Error::of("read", &self.image, e))
    }

    /// Creates the pool unless it exists. It appears only once the kernel has accepted it, so after
    /// `Error::Unavailable` nothing is left and the caller can do without.
    pub fn create(&self) -> Result<()> {
        if !rustix::process::geteuid().is_root() || user_namespace::current() != Ids::Host {
            return Err(Unavailable::NotRoot.into());
        }
        let _lock = self.lock()?;
        if self.exists() {
            return Ok(());
        }
        let staging = TempPath::try_from_path(self.image.with_extension("draft"))
            .map_err(|error| Error::of("create", &self.image, error))?;
        format(&staging)?;
        staging.persist(&self.image).map_err(|error| Error::of("create", &self.image, error))
    }

    /// Mounts the pool on `directory` until the caller's mount namespace, which must be private, ends.
    pub fn mount(&self, directory: &Path) -> Result<Mounted> {
        let _lock = self.lock()?;
        let detach = || {
            mount::unmount(directory, UnmountFlags::DETACH)
                .map_err(|error| Error::of("unmount", &self.image, error))
        };
        if is_shut_down(directory) {
            detach()?;
        }
        let mut shut_down = None;
        let (device, is_new) = loop {
            let (device, is_new) = self.device(shut_down)?;
            mount::mount(device.path(), directory, "xfs", MountFlags::NOATIME, MOUNT_OPTIONS)
                .map_err(|error| Error::of("mount", &self.image, error))?;
            if is_new || !is_shut_down(directory) {
                break (device, is_new);
            }
            detach()?;
            shut_down = Some(device.generation);
        };
        if is_new {
            // Mounting rewrites 2 MiB of the log. Synced meanwhile, they do not delay the unmount.
            let image = self.image.clone();
            if let Err(error) = std::thread::Builder::new().spawn(move || flush_file(&image)) {
                tracing::debug!(%error, "cannot flush the pool's file");
            }
        }
        for errno in ["EIO", "ENOSPC"] {
            let setting =
                format!("/sys/fs/xfs/{}/error/metadata/{errno}/retry_timeout_seconds", device.name());
            if let Err(error) = fs::write(&setting, RETRY_SECONDS) {
                tracing::debug!(%error, setting, "cannot limit the pool's retries");
            }
        }
        Mounted::open(&self.image, directory, is_new)
    }

    fn lock(&self) -> Result<File> {
        let path = self.image.with_extension("lock");
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        file.and_then(|file| file.lock().map(|()| file)).map_err(|error| Error::of("lock", &path, error))
    }

    /// The device to mount, and whether it is new.
    ///
    /// Two devices that write to one file would ruin it. Each therefore holds a shared lock on the file for as long
    /// as it is attached, which also stops a process that cannot see it. A filesystem that has shut down writes
    /// nothing more, but stays mounted for as long as its users like: so the generation `shut_down` gets a successor.
    fn device(&self, shut_down: Option<u32>) -> Result<(LoopDevice, bool)> {
        let failed = |error| Error::of("open", &self.image, error);
        let backing = OpenOptions::new().read(true).write(true).open(&self.image).map_err(failed)?;
        let is_taken = |attempt| match attempt {
            Err(TryLockError::Error(error)) => Err(failed(error)),
            other => Ok(other.is_ok()),
        };
        let start = Instant::now();
        while start.elapsed() < DETACH_PATIENCE {
            if is_taken(backing.try_lock())? {
                backing.lock_shared().map_err(failed)?;
                return Ok((attach(&backing, 0)?, true));
            }
            let attached = LoopDevice::find(&backing).map_err(failed)?;
            match attached.newest {
                Some(newest) if shut_down != Some(newest.generation) => return Ok((newest, false)),
                Some(newest) if attached.is_certain && is_taken(backing.try_lock_shared())? => {
                    return Ok((attach(&backing, newest.generation + 1)?, true));
                }
                Some(_) => return Err(Error::ShutDown(self.image.clone())),
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        Err(Error::InUseElsewhere(self.image.clone()))
    }
}
