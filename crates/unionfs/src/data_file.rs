//! The host file that holds every byte written in a layer, and the space in it.

use std::collections::BTreeMap;
use std::fs::TryLockError;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::FallocateFlags;

use crate::host_file::HostFile;
use crate::{Durability, UnionError};

/// Its name in a layer's directory.
pub const DATA_FILE: &str = "pack";

/// Smaller gaps are not used again, because they would scatter files.
const REUSE_BYTES: u64 = 1 << 20;
const HOST_BLOCK_BYTES: u64 = 4096;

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
    pub fn open(directory: &Path, durability: Durability) -> Result<Self, UnionError> {
        let host = HostFile::open(directory.join(DATA_FILE), durability)?;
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
        let length = self.host.file.metadata().map_err(UnionError::io("measure", &self.host.path))?.len();
        self.free(self.end..length);
        self.end = self.end.max(length);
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

    /// How many ranges have been freed, for [`Self::reclaim`], and their bytes.
    pub fn freed(&self) -> (usize, u64) {
        (self.freed.len(), self.freed_bytes)
    }

    /// Gives the first `count` freed ranges back to the host. The records that freed them must be on disk.
    pub fn reclaim(&mut self, count: usize) -> Result<(), UnionError> {
        let ranges: Vec<_> = self.freed.drain(..count).collect();
        self.freed_bytes -= ranges.iter().map(|range| range.end - range.start).sum::<u64>();
        let mut starts: Vec<u64> = ranges.into_iter().map(|range| self.add_gap(range)).collect();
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
