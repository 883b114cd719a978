//! One digest for the names, contents and metadata of some files, but not their times.

use std::collections::HashMap;

use overply_dockerfile::Chmod;
use overply_image::Digest;
use overply_tree::{FileData, Kind, LinkId, Node};
use rayon::prelude::*;

use super::select::Item;
use crate::Result;
use crate::reader::Reader;

/// Hashes the files whose hashes are not known, on all cores.
pub(crate) fn digest(items: &[Item], chmod: Option<&Chmod>, reader: &Reader<'_>) -> Result<Digest> {
    loop {
        match Summary::of(items, chmod, reader)? {
            Ok(digest) => return Ok(digest),
            Err(unknown) => unknown.into_par_iter().try_for_each(|file| reader.hash(file).map(drop))?,
        }
    }
}

/// `None` if that would mean reading a file.
pub(crate) fn known_digest(
    items: &[Item],
    chmod: Option<&Chmod>,
    reader: &Reader<'_>,
) -> Result<Option<Digest>> {
    Ok(Summary::of(items, chmod, reader)?.ok())
}

struct Summary<'a> {
    reader: &'a Reader<'a>,
    /// A mode counts as it is after this, so that one which is overridden does not.
    chmod: Option<&'a Chmod>,
    hasher: blake3::Hasher,
    /// BLAKE3 is fast only on long inputs.
    buffer: Vec<u8>,
    entries: u64,
    /// For each inode with several names, the number of the entry that is the first.
    first_names: HashMap<LinkId, u64>,
    unknown: Vec<&'a FileData>,
}

impl<'a> Summary<'a> {
    const BUFFER_BYTES: usize = 64 << 10;

    /// The digest, or the files that must be hashed first.
    fn of(
        items: &'a [Item],
        chmod: Option<&'a Chmod>,
        reader: &'a Reader<'a>,
    ) -> Result<Result<Digest, Vec<&'a FileData>>> {
        let mut summary = Self {
            reader,
            chmod,
            hasher: blake3::Hasher::new(),
            buffer: Vec::new(),
            entries: 0,
            first_names: HashMap::new(),
            unknown: Vec::new(),
        };
        for item in items {
            overply_context::preload(&item.node.contents)?;
            summary.first_names.clear();
            summary.number(u8::from(item.node.entry.is_directory()) << 1 | u8::from(item.unpack));
            // A directory gives only its contents.
            if item.node.entry.is_directory() {
                summary.contents(&item.node)?
            } else {
                summary.node(&item.node)?
            }
        }
        let hash = summary.hasher.update(&summary.buffer).finalize();
        Ok(if summary.unknown.is_empty() { Ok(Digest::of(hash.as_bytes())) } else { Err(summary.unknown) })
    }

    fn contents(&mut self, directory: &'a Node) -> Result<()> {
        let children = directory.contents.children()?;
        self.number(children.len() as u64);
        children.iter().try_for_each(|child| self.node(child))
    }

    fn node(&mut self, node: &'a Node) -> Result<()> {
        if self.buffer.len() >= Self::BUFFER_BYTES {
            self.hasher.update(&self.buffer);
            self.buffer.clear();
        }
        let (entry, meta) = (&node.entry, &node.entry.meta);
        self.entries += 1;
        self.bytes(&node.name);
        let mode = self.chmod.map_or(meta.mode, |chmod| chmod.apply(meta.mode, entry.is_directory()));
        [mode, meta.uid, meta.gid].into_iter().for_each(|number| self.number(number));
        self.number(meta.xattrs.len() as u64);
        meta.xattrs.iter().flat_map(|(name, value)| [name, value]).for_each(|bytes| self.bytes(bytes));
        let first_name =
            entry.link.map_or(self.entries, |link| *self.first_names.entry(link).or_insert(self.entries));
        self.number(first_name);
        match &entry.kind {
            Kind::Directory => {
                self.number(b'd');
                self.contents(node)?;
            }
            Kind::File(file) => {
                self.number(b'f');
                match self.reader.known_hash(file) {
                    Some(hash) => self.bytes(&hash.0),
                    None => self.unknown.push(file),
                }
            }
            Kind::Symlink(target) => {
                self.number(b'l');
                self.bytes(target);
            }
            Kind::CharDevice(device) | Kind::BlockDevice(device) => {
                self.number(if matches!(entry.kind, Kind::CharDevice(_)) { b'c' } else { b'b' });
                self.number(device.major);
                self.number(device.minor);
            }
            Kind::Fifo => self.number(b'p'),
        }
        Ok(())
    }

    fn number(&mut self, number: impl Into<u64>) {
        self.buffer.extend_from_slice(&number.into().to_le_bytes());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.buffer.extend_from_slice(bytes);
    }
}
