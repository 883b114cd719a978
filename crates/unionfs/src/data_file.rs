//! The host file that holds every byte written in a layer, and the space in it.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FallocateFlags, StatVfs};

use crate::UnionError;

/// Its name in a layer's directory.
pub const DATA_FILE: &str = "pack";

/// Freed space goes back to the host once there is this much.
const RECLAIM_BYTES: u64 = 16 << 20;
/// Smaller gaps are not used again, because they would scatter files.
const REUSE_BYTES: u64 = 1 << 20;
const HOST_BLOCK_BYTES: u64 = 4096;

/// A host file that can be synced without holding any lock.
pub(crate) struct HostFile {
    pub file: File,
    pub path: PathBuf,
}

impl HostFile {
    pub fn open(path: PathBuf) -> Result<Self, UnionError> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path);
        Ok(Self { file: file.map_err(UnionError::io("open", &path))?, path })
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

    pub fn sync(&self) -> Result<(), UnionError> {
        self.file.sync_data().map_err(UnionError::io("sync", &self.path))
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

pub(crate) struct DataFile {
    pub host: Arc<HostFile>,
    end: u64,
    /// Out of use, but a journal on disk may still point there.
    freed: Vec<Range<u64>>,
    freed_bytes: u64,
    /// Start to end of each range that has gone back to the host.
    gaps: BTreeMap<u64, u64>,
    /// Large gaps that are being filled.
    reusable: Vec<Range<u64>>,
}

impl DataFile {
    /// Takes the layer for this process.
    pub fn open(directory: &Path) -> Result<Self, UnionError> {
        let host = HostFile::open(directory.join(DATA_FILE))?;
        host.file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => UnionError::InUse(directory.to_owned()),
            TryLockError::Error(error) => UnionError::io("lock", &host.path)(error),
        })?;
        let (end, freed, freed_bytes, gaps, reusable) = Default::default();
        Ok(Self { host: Arc::new(host), end, freed, freed_bytes, gaps, reusable })
    }

    /// Declares what an earlier mount left in use. The rest counts as freed.
    pub fn keep_only(&mut self, mut used: Vec<Range<u64>>) -> Result<(), UnionError> {
        used.sort_by_key(|range| range.start);
        for range in used {
            self.free(self.end..range.start);
            self.end = self.end.max(range.end);
        }
        // After a power cut the journal may be ahead of data that nobody had synced.
        self.host.resize(self.end)
    }

    /// Stores `bytes` at a new address.
    pub fn append(&mut self, bytes: &[u8]) -> Result<u64, UnionError> {
        let length = bytes.len() as u64;
        while let Some(rest) = self.reusable.pop_if(|gap| gap.end - gap.start < length) {
            self.free(rest);
        }
        let cursor = self.reusable.last_mut().map_or(&mut self.end, |gap| &mut gap.start);
        let address = *cursor;
        self.host.write(address, bytes)?;
        *cursor += length;
        Ok(address)
    }

    pub fn free(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.freed_bytes += range.end - range.start;
            self.freed.push(range);
        }
    }

    pub fn has_freed(&self) -> bool {
        self.freed_bytes > 0
    }

    pub fn wants_reclaiming(&self) -> bool {
        self.freed_bytes >= RECLAIM_BYTES
    }

    /// Gives freed space back to the host. The records that freed it must be on disk.
    pub fn reclaim(&mut self) -> Result<(), UnionError> {
        self.freed_bytes = 0;
        let mut starts: Vec<u64> =
            std::mem::take(&mut self.freed).into_iter().map(|range| self.add_gap(range)).collect();
        starts.sort_unstable();
        starts.dedup();
        for start in starts {
            let Some(&end) = self.gaps.get(&start) else { continue };
            if end == self.end {
                self.gaps.remove(&start);
                self.end = start;
                self.host.resize(start)?;
            } else if end - start >= HOST_BLOCK_BYTES {
                let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                if let Err(error) = rustix::fs::fallocate(&self.host.file, punch, start, end - start) {
                    tracing::debug!(%error, "the host keeps freed space");
                }
                if end - start >= REUSE_BYTES {
                    self.gaps.remove(&start);
                    self.reusable.push(start..end);
                }
            }
        }
        Ok(())
    }

    /// Gives the start of the gap that `range` became a part of.
    fn add_gap(&mut self, range: Range<u64>) -> u64 {
        let end = self.gaps.remove(&range.end).unwrap_or(range.end);
        let previous = self.gaps.range(..range.start).next_back().filter(|&(_, &end)| end == range.start);
        let start = previous.map_or(range.start, |(&start, _)| start);
        self.gaps.insert(start, end);
        start
    }
}
