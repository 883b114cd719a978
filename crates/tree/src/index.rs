//! A tree stored as a delta.
//!
//! An index file holds a record for each directory that its snapshot changed. A record lists the
//! children; a child directory points to its own record, in this file or in an ancestor's.
//! The root's entry comes last, followed by its offset as eight little-endian bytes.

use std::io;
use std::sync::Arc;

use crate::codec::{Decoder, Encoder};
use crate::{Directory, LayerId, Node, Totals, Tree, TreeError};

const MAGIC: &[u8] = b"overply index 1\n";

pub type IndexBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Gives the index files that stored directories point into.
pub trait IndexSource: Send + Sync {
    fn index(&self, layer: LayerId) -> io::Result<IndexBytes>;
}

#[derive(Clone)]
pub(crate) struct StoredDirectory {
    source: Arc<dyn IndexSource>,
    layer: LayerId,
    offset: u64,
}

impl StoredDirectory {
    pub fn is_same(&self, other: &Self) -> bool {
        (self.layer, self.offset) == (other.layer, other.offset)
    }

    pub fn decode(&self) -> Result<Vec<Arc<Node>>, TreeError> {
        self.decode_with(|decoder| (0..decoder.number()?).map(|_| self.node(decoder).map(Arc::new)).collect())
    }

    fn decode_with<T>(&self, decode: impl FnOnce(&mut Decoder<'_>) -> Option<T>) -> Result<T, TreeError> {
        let index = load(&*self.source, self.layer)?;
        let record = usize::try_from(self.offset).ok().and_then(|offset| (*index).as_ref().get(offset..));
        record.and_then(|record| decode(&mut Decoder(record))).ok_or(TreeError::DamagedIndex(self.layer))
    }

    fn node(&self, decoder: &mut Decoder<'_>) -> Option<Node> {
        let mut node = Node::new(decoder.bytes()?, decoder.entry()?);
        let entries = if node.entry.is_directory() { decoder.number()? } else { 0 };
        if entries > 0 {
            let totals = Totals { entries, bytes: decoder.number()?, longest_path: decoder.number()? };
            let (layer, offset) = (LayerId(decoder.number()?), decoder.number()?);
            // Records point backwards, so damage cannot make a cycle.
            if layer == self.layer && offset >= self.offset {
                return None;
            }
            node.contents =
                Directory::from_stored(Self { source: self.source.clone(), layer, offset }, totals);
        }
        Some(node)
    }
}

fn load(source: &dyn IndexSource, layer: LayerId) -> Result<IndexBytes, TreeError> {
    source.index(layer).map_err(|source| TreeError::UnreadableIndex { layer, source })
}

/// Reads only the root; directories are decoded when they are first looked into.
pub fn read_index(source: Arc<dyn IndexSource>, layer: LayerId) -> Result<Tree, TreeError> {
    let index = load(&*source, layer)?;
    let footer = (*index).as_ref().strip_prefix(MAGIC).and_then(|rest| rest.last_chunk());
    let offset = u64::from_le_bytes(*footer.ok_or(TreeError::DamagedIndex(layer))?);
    let stored = StoredDirectory { source, layer, offset };
    let root = stored.decode_with(|decoder| stored.node(decoder))?;
    Ok(Tree::new(root.entry.meta, root.contents))
}

/// The index of `tree` for the snapshot `layer`. It points into the indexes from which unchanged
/// directories were read, so those must outlive it.
pub fn write_index(tree: &Tree, layer: LayerId) -> Result<Vec<u8>, TreeError> {
    let mut encoder = Encoder(MAGIC.to_vec());
    let record = write_record(&mut encoder, &tree.root().contents, layer)?;
    let offset = encoder.0.len() as u64;
    write_node(&mut encoder, tree.root(), record);
    encoder.0.extend_from_slice(&offset.to_le_bytes());
    Ok(encoder.0)
}

type Record = Option<(LayerId, u64)>;

fn write_record(encoder: &mut Encoder, directory: &Directory, layer: LayerId) -> Result<Record, TreeError> {
    if let Some(stored) = directory.stored() {
        return Ok(Some((stored.layer, stored.offset)));
    }
    let children = directory.children()?;
    if children.is_empty() {
        return Ok(None);
    }
    let mut records = Vec::with_capacity(children.len());
    for child in children {
        records.push(write_record(encoder, &child.contents, layer)?);
    }
    let offset = encoder.0.len() as u64;
    encoder.number(children.len() as u64);
    for (child, record) in children.iter().zip(records) {
        write_node(encoder, child, record);
    }
    Ok(Some((layer, offset)))
}

fn write_node(encoder: &mut Encoder, node: &Node, record: Record) {
    encoder.bytes(&node.name);
    encoder.entry(&node.entry);
    if !node.entry.is_directory() {
        return;
    }
    let totals = node.contents.totals();
    encoder.number(totals.entries);
    if let Some((layer, offset)) = record {
        for value in [totals.bytes, totals.longest_path, layer.0, offset] {
            encoder.number(value);
        }
    }
}
