//! A build context: a host directory seen as a [`Tree`], after its ignore rules.
//!
//! Directories are read when they are first looked into, so only the paths that a build uses cost
//! anything. Each is read once; call [`preload`] to read a whole subtree on all cores.

mod build_file;
mod hashes;
mod ignore_file;
mod scan;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use overply_disk::DiskError;
use overply_dockerfile::Ignore;
use overply_tree::{
    ContentId, ContentReader, Directory, FileData, Meta, OpenContent, Placement, Tree, TreeError,
};
use rayon::prelude::*;

pub use crate::build_file::open_build_file;
use crate::hashes::KnownHashes;
pub use crate::ignore_file::{IgnoreFile, IgnoreFileError};
use crate::scan::Scanner;

#[derive(Default)]
pub struct ContextOptions {
    pub ignore: Ignore,
    /// A file in which content hashes are kept between builds.
    pub hash_file: Option<PathBuf>,
    /// A directory to leave out if it lies inside the context: the store.
    pub leave_out: Option<PathBuf>,
}

/// Every entry belongs to root, as in Docker's contexts.
pub struct Context {
    scanner: Arc<Scanner>,
    tree: Tree,
}

impl Context {
    pub fn open(root: &Path, options: ContextOptions) -> Result<Self, DiskError> {
        let hashes = KnownHashes::load(options.hash_file);
        let scanner = Arc::new(Scanner::new(root, options.ignore, options.leave_out.as_deref(), hashes)?);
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
        let Placement::Host { stamp, .. } = &file.placement else { return Ok(()) };
        match self.scanner.hashes.replace(stamp, hash) {
            Some(known) if known != hash => Err(self.name(file, io::ErrorKind::UnexpectedEof.into())),
            _ => Ok(()),
        }
    }

    /// Keeps the learned hashes for the next build.
    pub fn save_hashes(&self) -> Result<(), DiskError> {
        self.scanner.hashes.save()
    }

    fn open_file(&self, file: &FileData) -> io::Result<File> {
        let Placement::Host { path, .. } = &file.placement else {
            return Err(io::ErrorKind::NotFound.into());
        };
        overply_disk::open_file_beneath(&self.scanner.root, path.as_path())
            .map_err(|error| self.name(file, error))
    }

    fn name(&self, file: &FileData, error: io::Error) -> io::Error {
        let Placement::Host { path, .. } = &file.placement else { return error };
        let path = self.scanner.describe(path);
        let message = match is_change(&error) {
            true => format!("{path} changed while the build was reading it"),
            false => format!("cannot read {path}: {error}"),
        };
        io::Error::new(error.kind(), message)
    }
}

/// A file that grows, such as the build's own log, is read up to the size that it had when listed.
impl ContentReader for Context {
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.open_file(file)?.read_exact_at(buffer, offset).map_err(|error| self.name(file, error))
    }

    fn open_whole(&self, file: &FileData) -> io::Result<Option<OpenContent>> {
        Ok(Some((Arc::new(self.open_file(file)?), 0)))
    }
}

/// Whether a read failed because the file is no longer as it was listed, so that listing it again may help.
pub fn is_change(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof)
}

/// Reads everything beneath `directory`, on all cores.
pub fn preload(directory: &Directory) -> Result<(), TreeError> {
    let subdirectories: Vec<_> =
        directory.children()?.iter().filter(|child| child.entry.is_directory()).collect();
    subdirectories.into_par_iter().try_for_each(|child| preload(&child.contents))
}
