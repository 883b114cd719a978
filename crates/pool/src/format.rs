//! Making a file an XFS filesystem.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::process::{Command, Stdio};

use overply_sys::loop_device::LoopDevice;
use rustix::mount::{self, FsOpenFlags};

use crate::{Error, Result, Unavailable};

const BLOCK_SIZE: u32 = 4096;
/// The file is as long as the host's disk, within these bounds. ext4 allows files of 16 TiB.
const SIZE_BOUNDS: (u64, u64) = (16 << 30, 8 << 40);
const MIN_FREE_BYTES: u64 = 256 << 20;

const FEATURES_OFFSET: u64 = 212;
/// finobt, rmapbt, reflink and inobtcount; then ftype, sparse inodes, a separate metadata UUID and bigtime.
const OLD_FEATURES: u64 = 0xf << 32 | 0xf;
/// Each with the option of mkfs.xfs that turns it off.
const NEWER_FEATURES: [(u64, [&str; 2]); 4] = [
    (1 << 5, ["-i", "nrext64=0"]),
    (1 << 6, ["-i", "exchange=0"]),
    (1 << 7, ["-n", "parent=0"]),
    (1 << 8, ["-m", "metadir=0"]),
];

pub(crate) fn attach(backing: &File, generation: u32) -> Result<LoopDevice> {
    // No direct I/O: XFS forgets its cache at each unmount, while the host's cache of the file stays warm.
    Ok(LoopDevice::attach(backing, BLOCK_SIZE, generation)
        .map_err(|error| Unavailable::NoLoopDevice(error.to_string()))?)
}

/// Makes `path` a filesystem that this kernel mounts, and the oldest that Overply supports.
pub(crate) fn format(path: &Path) -> Result<()> {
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
    run_mkfs(path, &[])?;
    // A mkfs.xfs that turns a feature on also knows its option, which an older one would refuse.
    let features = too_new_features(&file).map_err(failed)?;
    if features != 0 {
        let wanted = NEWER_FEATURES.iter().filter(|(bit, _)| features & bit != 0);
        run_mkfs(path, &wanted.flat_map(|(_, option)| *option).collect::<Vec<_>>())?;
        if too_new_features(&file).map_err(failed)? != 0 {
            return Err(Unavailable::FeaturesTooNew.into());
        }
    }
    // The lock of any device: if a program such as udev keeps this one attached, the first mount uses it.
    file.lock_shared().and_then(|()| file.sync_all()).map_err(failed)?;
    let device = attach(&file, 0)?;
    try_mount(&device).map_err(|error| Unavailable::NoXfs(error.to_string()).into())
}

/// The bits of the superblock's `sb_features_ro_compat` and `sb_features_incompat` that Linux 5.12 lacks.
fn too_new_features(file: &File) -> io::Result<u64> {
    let mut features = [0; 8];
    file.read_exact_at(&mut features, FEATURES_OFFSET)?;
    Ok(u64::from_be_bytes(features) & !OLD_FEATURES)
}

fn run_mkfs(path: &Path, more: &[&str]) -> Result<()> {
    // The smallest log that mkfs.xfs allows. It allocates the log, so a full host cannot fail a commit.
    // A new file locks its allocation group, and with the usual four the threads of a COPY wait for each other.
    // Newer versions keep reverse maps by default, which slow each write and serve only online repair.
    let options = format!("-q -f -K -s size={BLOCK_SIZE} -l size=64m -d agcount=16 -m reflink=1,rmapbt=0");
    for program in ["mkfs.xfs", "/usr/sbin/mkfs.xfs", "/sbin/mkfs.xfs"] {
        let run = Command::new(program)
            .args(options.split(' '))
            .args(more)
            .arg("--")
            .arg(path)
            .stdin(Stdio::null())
            .output();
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
