//! The file of records that lets a layer outlive its process.
//!
//! After a first line come frames: a length (eight bytes), a CRC-32 and the records of one request.
//! A frame counts whole or not at all, so a crash cannot leave half a rename.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use crate::checkpoint::checkpoint;
use crate::data_file::HostFile;
use crate::error::Fault;
use crate::record::Record;
use crate::table::Table;
use crate::{Durability, Layer, UnionError};

pub(crate) const JOURNAL_FILE: &str = "journal";
const MAGIC: &[u8] = b"overply journal 1\n";
const HEADER_BYTES: usize = 12;

/// A journal is rewritten once it is this long, and several times what it was after the last rewrite.
const REWRITE_BYTES: u64 = 8 << 20;
const REWRITE_GROWTH: u64 = 4;

pub(crate) struct Journal {
    pub host: Arc<HostFile>,
    length: u64,
    rewrite_at: u64,
    /// Room for a header, then the records of the current request.
    frame: Vec<u8>,
}

/// The table that the layer's journal describes, and the length of the journal's intact part.
pub(crate) fn replay(layer: &Layer) -> Result<(Table, u64), UnionError> {
    let path = layer.directory.join(JOURNAL_FILE);
    let mut table = Table::new(&layer.parent);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        other => other.map_err(UnionError::io("read", &path))?,
    };
    if MAGIC.starts_with(&bytes) {
        return Ok((table, 0));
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
        (inode.atime, inode.ctime) = (inode.meta.mtime, inode.meta.mtime);
    }
    Ok((table, (bytes.len() - rest.len()) as u64))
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
    /// Continues the journal at `path` after its first `length` bytes.
    pub fn open(path: PathBuf, length: u64) -> Result<Self, UnionError> {
        let host = HostFile::open(path)?;
        host.resize(length)?;
        if length == 0 {
            host.write(0, MAGIC)?;
        }
        Ok(Self {
            host: Arc::new(host),
            length: length.max(MAGIC.len() as u64),
            rewrite_at: REWRITE_BYTES,
            frame: vec![0; HEADER_BYTES],
        })
    }

    pub fn push(&mut self, record: Record<'_>) {
        record.encode(&mut self.frame);
    }

    /// Writes what was pushed as one frame. If that fails, the next call tries it again.
    pub fn flush(&mut self) -> Result<(), UnionError> {
        let (header, records) = self.frame.split_at_mut(HEADER_BYTES);
        if !records.is_empty() {
            header[..8].copy_from_slice(&(records.len() as u64).to_le_bytes());
            header[8..].copy_from_slice(&crc32fast::hash(records).to_le_bytes());
            self.host.write(self.length, &self.frame)?;
            self.length += self.frame.len() as u64;
            self.frame.truncate(HEADER_BYTES);
        }
        Ok(())
    }

    pub fn wants_rewriting(&self) -> bool {
        self.length >= self.rewrite_at
    }

    /// Replaces the journal with a checkpoint of `table`, whose data must be on disk.
    pub fn rewrite(&mut self, table: &Table, durability: Durability) -> Result<(), UnionError> {
        // A full disk must not make every later request try again.
        self.rewrite_at = self.length + REWRITE_BYTES;
        let path = self.host.path.clone();
        let mut next = Self::open(path.with_extension("new"), 0)?;
        checkpoint(table, |record| next.push(record))?;
        next.flush()?;
        let durable = durability == Durability::Durable;
        if durable {
            next.host.sync()?;
        }
        fs::rename(&next.host.path, &path).map_err(UnionError::io("replace", &path))?;
        if let Some(host) = Arc::get_mut(&mut next.host) {
            host.path = path;
        }
        next.frame.shrink_to_fit();
        next.rewrite_at = REWRITE_BYTES.max(next.length * REWRITE_GROWTH);
        *self = next;
        if durable { self.host.sync_directory() } else { Ok(()) }
    }
}
