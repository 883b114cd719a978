//! A file of a layer's directory, with errors that name it.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use rustix::fs::{FallocateFlags, StatVfs};
use rustix::io::Errno;

use crate::{Durability, UnionError};

/// A host file that can be synced without holding any lock.
pub(crate) struct HostFile {
    pub file: File,
    pub path: PathBuf,
    durability: Durability,
}

impl HostFile {
    pub fn open(path: PathBuf, durability: Durability) -> Result<Self, UnionError> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path);
        Ok(Self { file: file.map_err(UnionError::io("open", &path))?, path, durability })
    }

    /// Otherwise syncing does nothing.
    pub fn is_durable(&self) -> bool {
        self.durability == Durability::Durable
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), UnionError> {
        self.file.write_all_at(bytes, offset).map_err(UnionError::io("write", &self.path))
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), UnionError> {
        self.file.read_exact_at(buffer, offset).map_err(UnionError::io("read", &self.path))
    }

    pub fn resize(&self, length: u64) -> Result<(), UnionError> {
        self.file.set_len(length).map_err(UnionError::io("resize", &self.path))
    }

    /// Takes space past the end, where the host can.
    pub fn allocate(&self, offset: u64, length: u64) -> Result<(), UnionError> {
        match rustix::fs::fallocate(&self.file, FallocateFlags::KEEP_SIZE, offset, length) {
            Err(Errno::OPNOTSUPP) => Ok(()),
            other => other.map_err(UnionError::io("extend", &self.path)),
        }
    }

    pub fn sync(&self) -> Result<(), UnionError> {
        if self.is_durable() {
            self.file.sync_data().map_err(UnionError::io("sync", &self.path))
        } else {
            Ok(())
        }
    }

    /// Makes its name durable.
    pub fn sync_directory(&self) -> Result<(), UnionError> {
        let directory = self.path.with_file_name("");
        File::open(&directory).and_then(|open| open.sync_all()).map_err(UnionError::io("sync", &directory))
    }

    pub fn space(&self) -> Result<StatVfs, UnionError> {
        rustix::fs::fstatvfs(&self.file).map_err(UnionError::io("measure the space for", &self.path))
    }
}
