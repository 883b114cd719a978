//! Disk space and inodes that are set aside, because opening the database and deleting from it take some.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FallocateFlags;

use crate::Result;
use crate::layout::Layout;

const BYTES: u64 = 8 << 20;
/// Asked for in such parts, so that a disk with less gives what it has.
const PART_BYTES: u64 = 256 << 10;
/// A directory of empty files.
const INODES_DIRECTORY: &str = "reserve.inodes";
const INODES: u64 = 32;
/// What one command needs: the database alone takes two.
const DRAWN_INODES: u64 = 4;

pub(crate) fn fill(root: &Path) {
    let fill = || {
        let reserve = open(root)?;
        // They are drawn from the last, so that one is missing if any is.
        if !inode(root, INODES - 1).exists() {
            fs::create_dir_all(root.join(INODES_DIRECTORY))?;
            (0..INODES).try_for_each(|number| File::create(inode(root, number)).map(drop))?;
        }
        for start in (reserve.metadata()?.len()..BYTES).step_by(PART_BYTES as usize) {
            rustix::fs::fallocate(&reserve, FallocateFlags::empty(), start, PART_BYTES.min(BYTES - start))?;
        }
        io::Result::Ok(())
    };
    if let Err(error) = fill() {
        tracing::debug!(%error, "the reserve stays short");
    }
}

/// Makes room on a full disk to open the store at `root` and remove things from it. Part of the
/// reserve stays for the next command, because whatever filled the disk may take this part too.
pub fn draw_on_reserve(root: &Path) -> Result<()> {
    let layout = Layout::open(root)?;
    let draw = |root: &Path| {
        let disk = rustix::fs::statvfs(root)?;
        // A filesystem that makes inodes on demand may count none at all.
        if disk.f_files > 0 && disk.f_favail < DRAWN_INODES {
            let left = (0..INODES).rev().map(|number| inode(root, number)).filter(|file| file.exists());
            left.take(DRAWN_INODES as usize).try_for_each(fs::remove_file)?;
        }
        if disk.f_bavail.saturating_mul(disk.f_frsize) >= BYTES {
            return Ok(());
        }
        let reserve = open(root)?;
        reserve.set_len(reserve.metadata()?.len() / 2)?;
        // Some filesystems hand out freed blocks only after their next commit.
        reserve.sync_all()
    };
    if let Err(error) = draw(layout.root()) {
        tracing::debug!(%error, "going on without the reserve");
    }
    Ok(())
}

fn open(root: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(root.join("reserve"))
}

fn inode(root: &Path, number: u64) -> PathBuf {
    root.join(INODES_DIRECTORY).join(number.to_string())
}
