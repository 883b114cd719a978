//! A build context: a host directory seen as a [`Tree`], after its ignore rules.
//!
//! Directories are read when they are first looked into, so only the paths that a build uses cost
//! anything. Each is read once; call [`preload`] to read a whole subtree on all cores.

mod build_file;
mod hashes;
mod ignore_file;
mod scan;
mod stamp;

use std::io;
use std::io::ErrorKind::{IsADirectory, UnexpectedEof};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use overply_disk::DiskError;
use overply_dockerfile::Ignore;
use overply_tree::{ContentId, ContentReader, Directory, FileData, Meta, Placement, Tree, TreeError};
use rayon::prelude::*;
use rustix::fs::{AtFlags, StatxFlags};

pub use crate::build_file::open_build_file;
use crate::hashes::KnownHashes;
pub use crate::ignore_file::{IgnoreFile, IgnoreFileError};
pub use crate::scan::is_private_xattr;
use crate::scan::{Scanner, changed, is_gone};
use crate::stamp::{WRITEBACK, changed_since, is_passing, passing, stamp};

#[derive(Default)]
pub struct ContextOptions {
    pub ignore: Ignore,
    /// A file in which content hashes are kept between builds.
    pub hash_file: Option<PathBuf>,
    /// A directory to leave out if it lies inside the context: the store.
    pub leave_out: Option<PathBuf>,
    /// When the build started, if before now.
    pub started: Option<SystemTime>,
}

/// Every entry belongs to root, as in Docker's contexts.
pub struct Context {
    scanner: Arc<Scanner>,
    tree: Tree,
}

impl Context {
    pub fn open(root: &Path, options: ContextOptions) -> Result<Self, DiskError> {
        let hashes = KnownHashes::load(options.hash_file);
        let started = options.started.unwrap_or_else(SystemTime::now);
        let scanner =
            Arc::new(Scanner::new(root, options.ignore, options.leave_out.as_deref(), hashes, started)?);
        Ok(Self { tree: Tree::new(Meta::with_mode(0o755), scanner.root_directory()), scanner })
    }

    pub fn root(&self) -> BorrowedFd<'_> {
        self.scanner.root.as_fd()
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The hash of a file's bytes, if an earlier build or [`Context::confirm_hash`] told it.
    pub fn known_hash(&self, file: &FileData) -> Option<ContentId> {
        match &file.placement {
            Placement::Host { stamp, .. } => self.scanner.hashes.get(stamp),
            _ => file.id,
        }
    }

    /// Makes room for `count` more at once: a table that grows is in memory twice.
    pub fn expect_hashes(&self, count: usize) {
        self.scanner.hashes.reserve(count);
    }

    /// Takes note of the hash of the bytes that were read. If the file was known by another, it has changed.
    pub fn confirm_hash(&self, file: &FileData, hash: ContentId) -> io::Result<()> {
        let Placement::Host { path, stamp } = &file.placement else { return Ok(()) };
        // Nothing has read an empty file, and an editor may have been about to fill it.
        let now = || overply_disk::open_file_beneath(&self.scanner.root, path.as_path())?.metadata();
        let is_filled = file.size == 0 && now().is_ok_and(|now| now.len() > 0);
        if is_filled || self.scanner.hashes.learn(stamp, hash) != hash {
            self.scanner.hashes.distrust(stamp);
            return Err(changed(&self.scanner.describe(path)));
        }
        Ok(())
    }

    /// Keeps the learned hashes for the next build.
    pub fn save_hashes(&self) -> Result<(), DiskError> {
        self.scanner.hashes.save()
    }

    /// Gives whether the file is as it was listed.
    fn read(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<bool> {
        let Placement::Host { path, stamp: listed } = &file.placement else { return Ok(false) };
        let opened = overply_disk::open_file_beneath(&self.scanner.root, path.as_path())?;
        if file.id.is_some() {
            return opened.read_exact_at(buffer, offset).map(|()| true);
        }
        let may_be_mapped = offset == 0 && !is_passing(listed) && !overply_sys::writers::has_none(&opened);
        let read = opened.read_exact_at(buffer, offset);
        let stat = rustix::fs::statx(&opened, c"", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS)?;
        if may_be_mapped && changed_since(&stat, self.scanner.started - WRITEBACK) {
            self.scanner.hashes.distrust(listed);
        }
        if passing(stamp(&stat)) == passing(*listed) { read.map(|()| true) } else { Ok(false) }
    }
}

/// A file without an id must still have the stamp that it was listed with. For one with an id, the caller
/// hashes what it reads, and gives that to [`Context::confirm_hash`].
impl ContentReader for Context {
    fn data_ranges(&self, file: &FileData) -> Option<Vec<Range<u64>>> {
        let Placement::Host { path, stamp: listed } = &file.placement else { return None };
        // What fails here fails again, with its name, when it is read.
        let opened = overply_disk::open_file_beneath(&self.scanner.root, path.as_path()).ok()?;
        let ranges = overply_disk::seek_data(&opened, 0, file.size).ok()?;
        let stat = rustix::fs::statx(&opened, c"", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS).ok()?;
        ranges.filter(|_| passing(stamp(&stat)) == passing(*listed))
    }

    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let name = || match &file.placement {
            Placement::Host { path, .. } => self.scanner.describe(path),
            _ => "a file".to_owned(),
        };
        match self.read(file, offset, buffer) {
            Ok(true) => Ok(()),
            Err(error) if !is_gone(&error) && !matches!(error.kind(), UnexpectedEof | IsADirectory) => {
                Err(io::Error::new(error.kind(), format!("cannot read {}: {error}", name())))
            }
            _ => Err(changed(&name())),
        }
    }
}

/// Whether a read failed because the file is no longer as it was listed, so that listing it again may help.
pub fn is_change(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::StaleNetworkFileHandle
}

/// Reads everything beneath `directory`, on all cores.
pub fn preload(directory: &Directory) -> Result<(), TreeError> {
    let subdirectories: Vec<_> =
        directory.children()?.iter().filter(|child| child.entry.is_directory()).collect();
    subdirectories.into_par_iter().try_for_each(|child| preload(&child.contents))
}
