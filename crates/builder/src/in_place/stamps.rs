//! Knowing, without reading it, that a file is as it was.
//!
//! Every change to an inode sets its ctime, and nobody can set that back: writes, times, owners, attributes,
//! links and renames alike. Two exceptions are closed here. A change could fall in the clock tick of the one
//! before, so a command starts only in a later tick. And some filesystems let a write through a mapping pass
//! unnoticed; there no stamp is believed, and every file is compared.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use overply_disk::OrDiskError;
use overply_tree::TreePath;
use rustix::fs::{AtFlags, CWD, Statx, StatxFlags, StatxTimestamp};

use super::home::CLOCK;
use crate::Result;

/// The coarsest clock of any filesystem has ticks of two seconds.
const LONGEST_TICK: Duration = Duration::from_millis(2500);

/// One name of anything but a directory.
pub(super) struct Stamp {
    inode: u64,
    /// The ctime, in nanoseconds.
    changed: i64,
    pub links: u32,
    pub path: TreePath,
}

impl Stamp {
    pub fn new(path: TreePath, stat: &Statx) -> Self {
        Self { inode: stat.stx_ino, changed: nanoseconds(stat.stx_ctime), links: stat.stx_nlink, path }
    }
}

#[derive(Default)]
pub(super) struct Stamps {
    /// Sorted by inode.
    all: Vec<Stamp>,
    are_believed: bool,
}

impl Stamps {
    /// Tries what the root filesystem does.
    pub fn new() -> Result<Self> {
        let notices_mappings = || {
            let clock = File::options().read(true).write(true).create(true).truncate(true).open(CLOCK)?;
            clock.set_len(1)?;
            let before = ctime(&clock)?;
            // The ticks are counted on another file, so that this one's time stands still.
            let ticks = wait_for_tick(&tempfile::tempfile_in(super::home::HOME)?)?;
            overply_sys::mapping::write_through_mapping(&clock)?;
            Ok::<_, io::Error>(ticks && ctime(&clock)? != before)
        };
        let are_believed = notices_mappings().or_cannot("write", CLOCK)?;
        tracing::debug!(are_believed, "tried whether ctimes show every change");
        Ok(Self { all: Vec::new(), are_believed })
    }

    /// Comes last before a command starts.
    pub fn settle(&mut self) -> Result<()> {
        if self.are_believed {
            self.are_believed =
                File::open(CLOCK).and_then(|clock| wait_for_tick(&clock)).or_cannot("touch", CLOCK)?;
        }
        Ok(())
    }

    /// The names that this inode had. A new inode may have the number of a deleted one, but is born later.
    pub fn names_of(&self, stat: &Statx) -> &[Stamp] {
        let names = &self.all[self.range(stat.stx_ino)];
        let has_birth = stat.stx_mask & StatxFlags::BTIME.bits() != 0;
        let is_new = has_birth && names.iter().all(|name| name.changed < nanoseconds(stat.stx_btime));
        if is_new { &[] } else { names }
    }

    pub fn is_untouched(&self, names: &[Stamp], stat: &Statx) -> bool {
        self.are_believed && names.first().is_some_and(|name| name.changed == nanoseconds(stat.stx_ctime))
    }

    /// Forgets the names that `is_gone` picks, and adds others.
    pub fn update(&mut self, is_gone: impl Fn(&TreePath) -> bool, added: Vec<Stamp>) {
        let old = std::mem::replace(&mut self.all, added);
        self.all.extend(old.into_iter().filter(|stamp| !is_gone(&stamp.path)));
        self.all.sort_unstable_by_key(|stamp| (stamp.inode, stamp.changed));
    }

    /// A rename of our own, which must not count as a change.
    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let stat =
            |path: &Path| rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BASIC_STATS);
        let before = stat(from)?;
        std::fs::rename(from, to)?;
        let (range, after) = (self.range(before.stx_ino), stat(to)?);
        for stamp in self.all[range].iter_mut().filter(|stamp| stamp.changed == nanoseconds(before.stx_ctime))
        {
            stamp.changed = nanoseconds(after.stx_ctime);
        }
        Ok(())
    }

    fn range(&self, inode: u64) -> std::ops::Range<usize> {
        let start = self.all.partition_point(|stamp| stamp.inode < inode);
        start..start + self.all[start..].iter().take_while(|stamp| stamp.inode == inode).count()
    }
}

fn nanoseconds(time: StatxTimestamp) -> i64 {
    time.tv_sec.wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec.into())
}

fn ctime(file: &File) -> io::Result<(i64, i64)> {
    file.metadata().map(|found| (found.ctime(), found.ctime_nsec()))
}

/// Gives whether the filesystem's clock has moved on.
fn wait_for_tick(file: &File) -> io::Result<bool> {
    let now = || file.set_modified(SystemTime::now()).and_then(|()| ctime(file));
    let (first, started) = (now()?, Instant::now());
    while now()? <= first {
        if started.elapsed() > LONGEST_TICK {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(true)
}
