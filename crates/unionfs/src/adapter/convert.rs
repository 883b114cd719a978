//! Our values as `fuser` wants them, and back.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::{FileAttr, INodeNo, Owner, Request, TimeOrNow};
use overply_tree::{Device, Timestamp};
use rustix::fs::FileType;

use crate::attributes::Stat;
use crate::inode::NO_DEVICE;
use crate::names::NewInode;

pub(super) const FOREVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Programs size their buffers by this, and each write is a round trip.
const PREFERRED_IO_BYTES: u32 = 128 << 10;

/// Inode 0 tells the kernel to remember that a name does not exist.
pub(super) const ABSENT: FileAttr = FileAttr {
    ino: INodeNo(0),
    size: 0,
    blocks: 0,
    atime: UNIX_EPOCH,
    mtime: UNIX_EPOCH,
    ctime: UNIX_EPOCH,
    crtime: UNIX_EPOCH,
    kind: fuser::FileType::RegularFile,
    perm: 0,
    nlink: 0,
    uid: 0,
    gid: 0,
    rdev: 0,
    blksize: 0,
    flags: 0,
};

pub(super) fn new_inode(file_type: FileType, mode: u32, umask: u32, owner: Owner) -> NewInode<'static> {
    NewInode { file_type, mode, umask, uid: owner.uid, gid: owner.gid, device: NO_DEVICE, target: &[] }
}

/// From the kernel's 32-bit form.
pub(super) fn device(rdev: u32) -> Device {
    Device { major: rustix::fs::major(rdev.into()), minor: rustix::fs::minor(rdev.into()) }
}

pub(super) fn timestamp(time: TimeOrNow) -> Timestamp {
    let TimeOrNow::SpecificTime(time) = time else { return Timestamp::now() };
    let nanos = match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos().cast_signed(),
        Err(before) => -before.duration().as_nanos().cast_signed(),
    };
    Timestamp {
        seconds: nanos.div_euclid(1_000_000_000) as i64,
        nanos: nanos.rem_euclid(1_000_000_000) as u32,
    }
}

fn system_time(time: Timestamp) -> SystemTime {
    let seconds = Duration::from_secs(time.seconds.unsigned_abs());
    let whole =
        if time.seconds < 0 { UNIX_EPOCH.checked_sub(seconds) } else { UNIX_EPOCH.checked_add(seconds) };
    whole.and_then(|whole| whole.checked_add(Duration::from_nanos(time.nanos.into()))).unwrap_or(UNIX_EPOCH)
}

pub(super) fn attr(stat: &Stat) -> FileAttr {
    FileAttr {
        ino: INodeNo(stat.number),
        size: stat.size,
        blocks: stat.stored.div_ceil(4096) * 8,
        atime: system_time(stat.atime),
        mtime: system_time(stat.mtime),
        ctime: system_time(stat.ctime),
        kind: match stat.file_type {
            FileType::Directory => fuser::FileType::Directory,
            FileType::Symlink => fuser::FileType::Symlink,
            FileType::CharacterDevice => fuser::FileType::CharDevice,
            FileType::BlockDevice => fuser::FileType::BlockDevice,
            FileType::Fifo => fuser::FileType::NamedPipe,
            FileType::Socket => fuser::FileType::Socket,
            FileType::RegularFile | FileType::Unknown => fuser::FileType::RegularFile,
        },
        perm: stat.mode as u16,
        nlink: stat.links,
        uid: stat.uid,
        gid: stat.gid,
        rdev: rustix::fs::makedev(stat.device.major, stat.device.minor) as u32,
        blksize: if stat.file_type == FileType::RegularFile { PREFERRED_IO_BYTES } else { 0 },
        ..ABSENT
    }
}

pub(super) fn attr_lifetime(stat: &Stat) -> Duration {
    if stat.provisional { Duration::ZERO } else { FOREVER }
}

pub(super) fn is_root(request: &Request) -> bool {
    request.uid() == Some(0)
}

/// Root is in all. A request names only the caller's main group.
pub(super) fn is_in_group(request: &Request, gid: u32) -> bool {
    if is_root(request) || request.gid() == Some(gid) {
        return true;
    }
    let status = std::fs::read(format!("/proc/{}/status", request.pid())).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let others = status.lines().find_map(|line| line.strip_prefix("Groups:")).unwrap_or_default();
    others.split_whitespace().any(|other| other.parse() == Ok(gid))
}
