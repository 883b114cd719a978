//! Creating the pool's file and mounting it.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use overply_sys::loop_device::LoopDevice;
use overply_sys::user_namespace::{self, Ids};
use rustix::mount::{self, FsOpenFlags, MountFlags};
use tempfile::TempPath;

use crate::mounted::flush_file;
use crate::{Error, Mounted, Result, Unavailable};

const BLOCK_SIZE: u32 = 4096;
/// The file is as long as the host's disk, within these bounds. ext4 allows files of 16 TiB.
const SIZE_BOUNDS: (u64, u64) = (16 << 30, 8 << 40);
const MIN_FREE_BYTES: u64 = 256 << 20;
/// `nouuid` lets a copy of a store be used beside its original; `discard` returns freed space to the host.
const MOUNT_OPTIONS: &std::ffi::CStr = c"nouuid,discard,logbsize=256k";
const DETACH_PATIENCE: Duration = Duration::from_secs(30);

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
        let (device, is_new) = self.device()?;
        mount::mount(device.path(), directory, "xfs", MountFlags::NOATIME, MOUNT_OPTIONS)
            .map_err(|error| Error::of("mount", &self.image, error))?;
        if is_new {
            // Mounting rewrites 2 MiB of the log. Synced meanwhile, they do not delay the unmount.
            let image = self.image.clone();
            if let Err(error) = std::thread::Builder::new().spawn(move || flush_file(&image)) {
                tracing::debug!(%error, "cannot flush the pool's file");
            }
        }
        // By default this mount would retry a failed write for ever; its log makes giving up safe.
        for errno in ["EIO", "ENOSPC"] {
            let setting = format!("/sys/fs/xfs/{}/error/metadata/{errno}/max_retries", device.name());
            if let Err(error) = fs::write(&setting, "3") {
                tracing::debug!(%error, setting, "cannot limit the pool's retries");
            }
        }
        Mounted::open(&self.image, directory)
    }

    fn lock(&self) -> Result<File> {
        let path = self.image.with_extension("lock");
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        file.and_then(|file| file.lock().map(|()| file)).map_err(|error| Error::of("lock", &path, error))
    }

    /// Two devices on one file would ruin it. A device therefore holds a lock on the file for as long as it
    /// is attached, which also stops a process that cannot see that device. Also gives whether it is new.
    fn device(&self) -> Result<(LoopDevice, bool)> {
        let failed = |error| Error::of("open", &self.image, error);
        let backing = OpenOptions::new().read(true).write(true).open(&self.image).map_err(failed)?;
        let start = Instant::now();
        while start.elapsed() < DETACH_PATIENCE {
            match backing.try_lock() {
                Ok(()) => return Ok((attach(&backing)?, true)),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(TryLockError::WouldBlock) => match LoopDevice::find(&backing).map_err(failed)? {
                    Some(device) => return Ok((device, false)),
                    None => std::thread::sleep(Duration::from_millis(1)),
                },
            }
        }
        Err(Error::InUseElsewhere(self.image.clone()))
    }
}

fn attach(backing: &File) -> Result<LoopDevice> {
    // No direct I/O: XFS forgets its cache at each unmount, while the host's cache of the file stays warm.
    Ok(LoopDevice::attach(backing, BLOCK_SIZE)
        .map_err(|error| Unavailable::NoLoopDevice(error.to_string()))?)
}

/// Makes `path` a filesystem that this kernel mounts.
fn format(path: &Path) -> Result<()> {
    let failed = |error| Error::of("create", path, error);
    // What a killed process left may still be attached, so it is not written again. `create_new` reports a failure.
    let _ = fs::remove_file(path);
    let file =
        OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path).map_err(failed)?;
    let host = rustix::fs::fstatvfs(&file).map_err(|error| failed(error.into()))?;
    if host.f_bavail * host.f_frsize < MIN_FREE_BYTES {
        return Err(Unavailable::TooLittleSpace.into());
    }
    file.set_len(1 << 20).map_err(failed)?;
    let size = (host.f_blocks * host.f_frsize).clamp(SIZE_BOUNDS.0, SIZE_BOUNDS.1);
    if file.metadata().map_err(failed)?.blocks() * 512 >= 1 << 20 || file.set_len(size).is_err() {
        return Err(Unavailable::NoSparseFiles.into());
    }
    run_mkfs(path)?;
    file.lock().and_then(|()| file.sync_all()).map_err(failed)?;
    let device = attach(&file)?;
    try_mount(&device).map_err(|error| Unavailable::NoXfs(error.to_string()).into())
}

fn run_mkfs(path: &Path) -> Result<()> {
    // The smallest log that mkfs.xfs allows. It allocates the log, so a full host cannot fail a commit.
    // A new file locks its allocation group, and with the usual four the threads of a COPY wait for each other.
    let options = format!("-q -K -s size={BLOCK_SIZE} -l size=64m -d agcount=16 -m reflink=1");
    for program in ["mkfs.xfs", "/usr/sbin/mkfs.xfs", "/sbin/mkfs.xfs"] {
        let run =
            Command::new(program).args(options.split(' ')).arg("--").arg(path).stdin(Stdio::null()).output();
        let complaint = match run {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => {
                String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().to_owned()
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => error.to_string(),
        };
        return Err(Unavailable::MkfsFailed(complaint).into());
    }
    Err(Unavailable::NoMkfs.into())
}

/// Mounts the filesystem nowhere, and lets go of it.
fn try_mount(device: &LoopDevice) -> rustix::io::Result<()> {
    let context = mount::fsopen("xfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&context, "source", device.path())?;
    mount::fsconfig_set_flag(&context, "nouuid")?;
    mount::fsconfig_create(&context)
}
