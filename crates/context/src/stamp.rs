//! When a file's inode, size and times stand for its bytes.
//!
//! Nobody can set a ctime, so an edit changes the stamp. The exceptions get a *passing* stamp, under which
//! no hash is saved: an edit in the same clock tick as the one before, a filesystem that makes its times
//! up, and a write through a mapping, which sets the times only when it dirties a clean page.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use overply_tree::Stamp;
use rustix::fs::Statx;

const PASSING_BIT: u8 = 1;
/// Timestamps advance every 10 ms at worst.
pub(crate) const TICK: Duration = Duration::from_millis(20);
/// The kernel writes a dirty page out after 30 seconds, unless it is told to save a laptop's battery.
pub(crate) const WRITEBACK: Duration = Duration::from_secs(15 * 60);

/// How far the times of a filesystem can be believed.
#[derive(Clone, Copy)]
pub(crate) enum Times {
    Real,
    /// OverlayFS cannot say whether a file is mapped, so only those that have been written out count.
    RealAfterWriteback,
    Unreliable,
}

impl Times {
    pub fn of(directory: BorrowedFd<'_>) -> io::Result<Self> {
        Ok(match rustix::fs::fstatfs(directory)?.f_type as u32 {
            // ext4, XFS, Btrfs, F2FS, ZFS, bcachefs, NFS and Ceph. On tmpfs, a mapping may never set a time.
            0xef53 | 0x5846_5342 | 0x9123_683e | 0xf2f5_2010 | 0x2fc1_2fc1 | 0xca45_1a4e | 0x6969
            | 0x00c3_6400 => Self::Real,
            0x794c_7630 => Self::RealAfterWriteback,
            _ => Self::Unreliable,
        })
    }

    /// Whether any edit after `now` will change the file's stamp, unless it is mapped already.
    pub fn show_edits(self, stat: &Statx, now: SystemTime) -> bool {
        // Tools that make filesystem images write whole seconds.
        stat.stx_ctime.tv_nsec != 0
            && match self {
                Self::Real => !changed_since(stat, now - TICK),
                Self::RealAfterWriteback => !changed_since(stat, now - WRITEBACK),
                Self::Unreliable => false,
            }
    }
}

pub(crate) fn changed_since(stat: &Statx, time: SystemTime) -> bool {
    let time = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    (stat.stx_ctime.tv_sec, stat.stx_ctime.tv_nsec) > (time.as_secs().cast_signed(), time.subsec_nanos())
}

pub(crate) fn stamp(stat: &Statx) -> Stamp {
    let (mtime, ctime) = (stat.stx_mtime, stat.stx_ctime);
    let fields = [
        rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor),
        stat.stx_ino,
        stat.stx_size,
        mtime.tv_sec.cast_unsigned(),
        ctime.tv_sec.cast_unsigned(),
        u64::from(mtime.tv_nsec) << 32 | u64::from(ctime.tv_nsec),
    ];
    let mut stamp = Stamp::default();
    stamp.copy_from_slice(&blake3::hash(fields.map(u64::to_le_bytes).as_flattened()).as_bytes()[..16]);
    stamp[0] &= !PASSING_BIT;
    stamp
}

pub(crate) fn passing(mut stamp: Stamp) -> Stamp {
    stamp[0] |= PASSING_BIT;
    stamp
}

pub(crate) fn is_passing(stamp: &Stamp) -> bool {
    stamp[0] & PASSING_BIT != 0
}
