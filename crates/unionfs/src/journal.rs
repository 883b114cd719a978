//! The file of records that lets a layer outlive its process.
//!
//! After a first line come frames: a length (eight bytes), a CRC-32 and the records of one request.
//! A frame counts whole or not at all, so a crash cannot leave half a rename.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use crate::checkpoint::checkpoint;
use crate::error::Fault;
use crate::host_file::HostFile;
use crate::identity::Identities;
use crate::record::Record;
use crate::table::Table;
use crate::{Durability, Layer, UnionError};

pub(crate) const JOURNAL_FILE: &str = "journal";
const MAGIC: &[u8] = b"overply journal 1\n";
const HEADER_BYTES: usize = 12;

/// A journal is rewritten once it is this long, and several times what it was after the last rewrite.
const REWRITE_BYTES: u64 = 8 << 20;
const REWRITE_GROWTH: u64 = 4;
/// What a durable journal keeps allocated ahead of itself, so that files can be removed from a full disk.
const SPARE_BYTES: u64 = 128 << 10;

pub(crate) struct Journal {
    host: Arc<HostFile>,
    /// The end of the journal, from the first byte that may not be on the disk. After a failed sync the host
    /// takes its own copy for written, and would leave a gap at which a replay stops.
    tail: Vec<u8>,
    tail_start: u64,
    /// How much of the tail is in whole frames, and how much the host has.
    framed: usize,
    written: usize,
    must_write_again: bool,
    allocated: u64,
    rewrite_at: u64,
}

/// The table that the layer's journal describes, and the journal's intact part.
pub(crate) fn replay(layer: &Layer) -> Result<(Table, Vec<u8>), UnionError> {
    let path = layer.directory.join(JOURNAL_FILE);
    let mut table = Table::new(&layer.parent, Identities::open(&layer.below)?);
    let mut bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        other => other.map_err(UnionError::io("read", &path))?,
    };
    if MAGIC.starts_with(&bytes) {
        return Ok((table, Vec::new()));
    }
    let damaged = || UnionError::DamagedJournal(path.clone());
    let mut rest = bytes.strip_prefix(MAGIC).ok_or_else(damaged)?;
    while let Some((mut records, after)) = split_frame(rest) {
        while !records.is_empty() {
            table.apply(Record::decode(&mut records).ok_or_else(damaged)?).map_err(|fault| match fault {
                Fault::Broken(error) => error,
                Fault::Refused(_) => damaged(),
            })?;
        }
        rest = after;
    }
    table.collect_all();
    table.freed.clear();
    for inode in table.inodes.values_mut() {
        inode.atime = inode.meta.mtime;
    }
    bytes.truncate(bytes.len() - rest.len());
    Ok((table, bytes))
}

impl Layer {
    /// For a layer whose finished tree is kept elsewhere, and that will not be mounted again.
    pub fn discard_journal(&self) -> Result<(), UnionError> {
        let path = self.directory.join(JOURNAL_FILE);
        fs::remove_file(&path).map_err(UnionError::io("remove", &path))
    }
}

fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let (records, rest) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    (!records.is_empty() && crc32fast::hash(records) == u32::from_le_bytes(*checksum))
        .then_some((records, rest))
}

impl Journal {
    /// Continues the journal at `path` after its `intact` part.
    pub fn open(path: PathBuf, intact: Vec<u8>, durability: Durability) -> Result<Self, UnionError> {
        let host = Arc::new(HostFile::open(path, durability)?);
        let written = intact.len();
        host.resize(written as u64)?;
        let tail = if intact.is_empty() { MAGIC.to_vec() } else { intact };
        // What was read may be only the host's copy of what an earlier mount failed to sync.
        let (framed, must_write_again) = (tail.len(), true);
        Ok(Self {
            host,
            tail,
            tail_start: 0,
            framed,
            written,
            must_write_again,
            allocated: 0,
            rewrite_at: REWRITE_BYTES,
        })
    }

    pub fn length(&self) -> u64 {
        self.tail_start + self.tail.len() as u64
    }

    pub fn is_synced(&self) -> bool {
        self.tail.is_empty()
    }

    pub fn push(&mut self, record: Record<'_>) {
        self.tail.resize(self.tail.len().max(self.framed + HEADER_BYTES), 0);
        record.encode(&mut self.tail);
    }

    /// Writes what was pushed as one frame. If that fails, the next call tries it again.
    pub fn flush(&mut self) -> Result<(), UnionError> {
        if let Some((header, records)) = self.tail[self.framed..].split_at_mut_checked(HEADER_BYTES) {
            header[..8].copy_from_slice(&(records.len() as u64).to_le_bytes());
            header[8..].copy_from_slice(&crc32fast::hash(records).to_le_bytes());
            self.framed = self.tail.len();
        }
        self.host.write(self.tail_start + self.written as u64, &self.tail[self.written..])?;
        self.written = self.tail.len();
        if !self.host.is_durable() {
            self.forget(self.written);
        }
        Ok(())
    }

    fn forget(&mut self, bytes: usize) {
        self.tail.drain(..bytes);
        self.tail_start += bytes as u64;
        (self.framed, self.written) = (self.framed - bytes, self.written - bytes);
    }

    /// Fails unless the journal can take another request, and still keep its spare room.
    pub fn make_room(&mut self) -> Result<(), UnionError> {
        self.flush()?;
        if self.host.is_durable() && self.allocated < self.length() + SPARE_BYTES {
            self.host.allocate(self.length(), 2 * SPARE_BYTES)?;
            self.allocated = self.length() + 2 * SPARE_BYTES;
        }
        Ok(())
    }

    /// Gives the file to sync, and how much of the tail that covers.
    pub fn begin_sync(&mut self) -> Result<(Arc<HostFile>, usize), UnionError> {
        if self.must_write_again {
            self.host.write(self.tail_start, &self.tail[..self.written])?;
        }
        self.flush()?;
        self.must_write_again = true;
        Ok((self.host.clone(), self.written))
    }

    /// Only after a sync that succeeded.
    pub fn end_sync(&mut self, covered: usize) {
        self.must_write_again = false;
        self.forget(covered);
        self.tail.shrink_to(SPARE_BYTES as usize);
    }

    pub fn wants_rewriting(&self) -> bool {
        self.length() >= self.rewrite_at
    }

    /// Replaces the journal with a checkpoint of `table`. The directory has to be synced afterwards.
    pub fn rewrite(&mut self, table: &Table, durability: Durability) -> Result<(), UnionError> {
        // A full disk must not make every later request try again.
        self.rewrite_at = self.length() + REWRITE_BYTES;
        let path = self.host.path.clone();
        let mut next = Self::open(path.with_extension("new"), Vec::new(), durability)?;
        checkpoint(table, |record| next.push(record))?;
        next.make_room()?;
        next.host.sync()?;
        next.end_sync(next.written);
        fs::rename(&next.host.path, &path).map_err(UnionError::io("replace", &path))?;
        if let Some(host) = Arc::get_mut(&mut next.host) {
            host.path = path;
        }
        next.rewrite_at = REWRITE_BYTES.max(next.length() * REWRITE_GROWTH);
        *self = next;
        Ok(())
    }

    /// Writes the rest, and gives the spare room back.
    pub fn close(&mut self) -> Result<(), UnionError> {
        self.flush()?;
        if self.allocated > 0 { self.host.resize(self.length()) } else { Ok(()) }
    }
}
