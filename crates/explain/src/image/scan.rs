//! Reduces each layer to its names and the hashes of its files.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use overply_image::layer::Item;
use overply_image::{Image, limits};
use overply_tree::{Entry, Kind, Meta, TreePath};
use rayon::prelude::*;

use super::caches::linked_cache;
use super::file::{Attributes, StoredFile};
use crate::{Error, Result};

// For all layers together. An entry takes about 200 bytes of memory beside its path.
const MAX_ENTRIES: u64 = 5_000_000;
const MAX_NAME_BYTES: u64 = 512 << 20;

#[derive(Default)]
pub(super) struct Layer {
    pub files: Vec<StoredFile>,
    /// What the layer writes, in order.
    pub entries: Vec<(TreePath, Written)>,
    pub whiteouts: Vec<TreePath>,
    pub opaque: Vec<TreePath>,
    /// The caches into which its symlinks point.
    pub linked_caches: HashSet<Vec<u8>>,
}

pub(super) enum Written {
    /// The next of `files`.
    File,
    HardLink(TreePath),
    Directory,
    Other,
}

/// What all layers together have put into memory so far.
#[derive(Default)]
struct Budget {
    entries: AtomicU64,
    name_bytes: AtomicU64,
}

impl Budget {
    fn spend(&self, item: &Item) -> overply_image::Result<()> {
        let target = if let Item::HardLink { target, .. } = item { target.as_bytes().len() } else { 0 };
        let name_bytes = (item.path().as_bytes().len() + target) as u64;
        let add = |spent: &AtomicU64, amount| spent.fetch_add(amount, Ordering::Relaxed) + amount;
        limits::check("the image", add(&self.entries, 1), MAX_ENTRIES, "entries")?;
        limits::check("the image", add(&self.name_bytes, name_bytes), MAX_NAME_BYTES, "bytes of paths")
    }
}

pub(super) fn scan(image: &Image) -> Result<Vec<Layer>> {
    let budget = Budget::default();
    let layers = image.layers().par_iter().enumerate().with_max_len(1).map(|(position, blob)| {
        let failed = |cause| Error::Layer { number: position + 1, digest: blob.digest.short(), cause };
        scan_layer(image, position, &budget).map_err(failed)
    });
    layers.collect()
}

fn scan_layer(image: &Image, position: usize, budget: &Budget) -> overply_image::Result<Layer> {
    let mut layer = Layer::default();
    let mut buffer = vec![0; 256 << 10];
    image.read_layer(position, |item, content| -> overply_image::Result<()> {
        budget.spend(&item)?;
        match item {
            Item::File { path, meta, size } => {
                layer.entries.push((path.clone(), Written::File));
                let (hash, attributes) = (hash(content, &mut buffer)?, attributes(&meta));
                layer.files.push(StoredFile {
                    path,
                    layer: position as u32,
                    size,
                    death: None,
                    hash,
                    attributes,
                });
            }
            Item::Other { path, entry } if entry.is_directory() => {
                layer.entries.push((path, Written::Directory))
            }
            Item::Other { path, entry: Entry { kind: Kind::Symlink(target), .. } } => {
                layer.linked_caches.extend(linked_cache(&path, &target));
                layer.entries.push((path, Written::Other));
            }
            Item::Other { path, .. } => layer.entries.push((path, Written::Other)),
            Item::HardLink { path, target, .. } => layer.entries.push((path, Written::HardLink(target))),
            Item::Whiteout { path } => layer.whiteouts.push(path),
            Item::Opaque { path } => layer.opaque.push(path),
        }
        Ok(())
    })?;
    Ok(layer)
}

fn hash(content: &mut dyn Read, buffer: &mut [u8]) -> io::Result<[u8; 16]> {
    let mut hasher = blake3::Hasher::new();
    while let count @ 1.. = content.read(buffer)? {
        hasher.update(&buffer[..count]);
    }
    let mut hash = [0; 16];
    hash.copy_from_slice(&hasher.finalize().as_bytes()[..16]);
    Ok(hash)
}

fn attributes(meta: &Meta) -> Attributes {
    let mut rest = DefaultHasher::new();
    (meta.mtime, &meta.xattrs).hash(&mut rest);
    Attributes { owner: (meta.uid, meta.gid), mode: meta.mode, rest: rest.finish() as u32 }
}
