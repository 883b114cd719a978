//! A tree stored as a delta.
//!
//! An index file holds a record for each directory that its snapshot changed. A record lists the
//! children; a child directory points to its own record, in this file or in an ancestor's.
//! The root's entry comes last, followed by its offset as eight little-endian bytes.

use std::io::{self, Write};
use std::iter::Peekable;
use std::sync::Arc;

use crate::codec::{Decoder, Encoder};
use crate::directory::{DirectoryRecords, StoredDirectory, position};
use crate::{Change, Directory, Entry, LayerId, Node, Totals, Tree, TreeError, TreePath};

const MAGIC: &[u8] = b"overply index 1\n";
const BUFFER_BYTES: usize = 256 << 10;

pub type IndexBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Gives the index files that stored directories point into.
pub trait IndexSource: Send + Sync {
    fn index(&self, layer: LayerId) -> io::Result<IndexBytes>;
}

struct Indexes(Arc<dyn IndexSource>);

impl DirectoryRecords for Indexes {
    fn decode(&self, at: &StoredDirectory) -> Result<Vec<Arc<Node>>, TreeError> {
        self.decode_with(at, |decoder| {
            (0..decoder.number()?).map(|_| node(at, decoder).map(Arc::new)).collect()
        })
    }
}

impl Indexes {
    fn decode_with<T>(
        &self,
        at: &StoredDirectory,
        decode: impl FnOnce(&mut Decoder<'_>) -> Option<T>,
    ) -> Result<T, TreeError> {
        let index = load(&*self.0, at.layer)?;
        let record = usize::try_from(at.offset).ok().and_then(|offset| (*index).as_ref().get(offset..));
        record.and_then(|record| decode(&mut Decoder(record))).ok_or(TreeError::DamagedIndex(at.layer))
    }
}

fn node(parent: &StoredDirectory, decoder: &mut Decoder<'_>) -> Option<Node> {
    let mut node = Node::new(decoder.bytes()?, decoder.entry()?);
    let entries = if node.entry.is_directory() { decoder.number()? } else { 0 };
    if entries > 0 {
        let totals = Totals { entries, bytes: decoder.number()?, longest_path: decoder.number()? };
        let (layer, offset) = (LayerId(decoder.number()?), decoder.number()?);
        // Records point backwards, so damage cannot make a cycle.
        if layer == parent.layer && offset >= parent.offset {
            return None;
        }
        node.contents = Directory::from_stored(
            StoredDirectory { records: parent.records.clone(), layer, offset },
            totals,
        );
    }
    Some(node)
}

fn load(source: &dyn IndexSource, layer: LayerId) -> Result<IndexBytes, TreeError> {
    source.index(layer).map_err(|source| TreeError::UnreadableIndex { layer, source })
}

/// Reads only the root; directories are decoded when they are first looked into.
pub fn read_index(source: Arc<dyn IndexSource>, layer: LayerId) -> Result<Tree, TreeError> {
    let index = load(&*source, layer)?;
    let footer = (*index).as_ref().strip_prefix(MAGIC).and_then(|rest| rest.last_chunk());
    let offset = u64::from_le_bytes(*footer.ok_or(TreeError::DamagedIndex(layer))?);
    let indexes = Arc::new(Indexes(source));
    let at = StoredDirectory { records: indexes.clone(), layer, offset };
    let root = indexes.decode_with(&at, |decoder| node(&at, decoder))?;
    Ok(Tree::new(root.entry.meta, root.contents))
}

/// Writes the index, for the snapshot `layer`, of `tree` with `changes` applied, and gives its length.
/// Neither is ever whole in memory. The index points into those from which unchanged directories were
/// read, so those must outlive it.
pub fn write_index(
    tree: &Tree,
    changes: impl IntoIterator<Item = Change>,
    layer: LayerId,
    out: &mut dyn Write,
) -> Result<u64, TreeError> {
    let (encoder, changes) = (Encoder(MAGIC.to_vec()), changes.into_iter().peekable());
    let (mut writer, root) = (Writer { encoder, out, flushed: 0, changes, layer }, tree.root());
    let record = writer.changed_directory(&TreePath::root(), &root.contents)?;
    let offset = writer.offset();
    writer.child(&root.name, &root.entry, record);
    writer.encoder.0.extend_from_slice(&offset.to_le_bytes());
    writer.flush()?;
    Ok(writer.flushed)
}

/// Where a directory's record is. An empty directory has none.
#[derive(Clone, Copy)]
struct Record {
    layer: LayerId,
    offset: u64,
    totals: Totals,
}

struct Writer<'a, I: Iterator> {
    encoder: Encoder,
    out: &'a mut dyn Write,
    flushed: u64,
    changes: Peekable<I>,
    layer: LayerId,
}

impl<I: Iterator<Item = Change>> Writer<'_, I> {
    /// Takes the changes beneath `path`.
    fn changed_directory(
        &mut self,
        path: &TreePath,
        before: &Directory,
    ) -> Result<Option<Record>, TreeError> {
        if !self.changes.peek().is_some_and(|change| change.path().starts_with(path)) {
            return self.directory(before);
        }
        let (before, nothing) = (before.children_in_passing()?, Directory::default());
        let (mut is_untouched, mut written) = (vec![true; before.len()], Vec::new());
        while let Some(change) = self.changes.next_if(|change| change.path().starts_with(path)) {
            let old = position(&before, change.path().name()).ok();
            old.inspect(|&old| is_untouched[old] = false);
            let Change::Put { path, entry } = change else { continue };
            let contents = old.filter(|_| entry.is_directory()).map_or(&nothing, |old| &before[old].contents);
            let record = self.changed_directory(&path, contents)?;
            written.push((path, entry, record));
        }
        let mut children: Vec<_> =
            written.iter().map(|(path, entry, record)| (path.name(), entry, *record)).collect();
        for (child, _) in before.iter().zip(is_untouched).filter(|(_, is_untouched)| *is_untouched) {
            children.push((&child.name, &child.entry, self.directory(&child.contents)?));
        }
        children.sort_by_key(|&(name, ..)| name);
        self.record(&children)
    }

    fn directory(&mut self, directory: &Directory) -> Result<Option<Record>, TreeError> {
        if let Some(stored) = directory.stored() {
            return Ok(Some(Record {
                layer: stored.layer,
                offset: stored.offset,
                totals: directory.totals(),
            }));
        }
        let mut children = Vec::new();
        for child in directory.children()? {
            children.push((&*child.name, &child.entry, self.directory(&child.contents)?));
        }
        self.record(&children)
    }

    fn record(&mut self, children: &[(&[u8], &Entry, Option<Record>)]) -> Result<Option<Record>, TreeError> {
        if children.is_empty() {
            return Ok(None);
        }
        let mut record = Record { layer: self.layer, offset: self.offset(), totals: Totals::default() };
        self.encoder.number(children.len() as u64);
        for &(name, entry, inner) in children {
            record.totals += inner.map(|inner| inner.totals).unwrap_or_default().beneath(name, entry);
            self.child(name, entry, inner);
        }
        if self.encoder.0.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        Ok(Some(record))
    }

    fn offset(&self) -> u64 {
        self.flushed + self.encoder.0.len() as u64
    }

    fn flush(&mut self) -> Result<(), TreeError> {
        let written = self.out.write_all(&self.encoder.0);
        written.map_err(|source| TreeError::UnwritableIndex { layer: self.layer, source })?;
        self.flushed = self.offset();
        self.encoder.0.clear();
        Ok(())
    }

    fn child(&mut self, name: &[u8], entry: &Entry, record: Option<Record>) {
        self.encoder.bytes(name);
        self.encoder.entry(entry);
        match record.filter(|_| entry.is_directory()) {
            Some(Record { layer, offset, totals }) => {
                for value in [totals.entries, totals.bytes, totals.longest_path, layer.0, offset] {
                    self.encoder.number(value);
                }
            }
            None if entry.is_directory() => self.encoder.number(0),
            None => {}
        }
    }
}
