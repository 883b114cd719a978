//! Layers and images made from generated content.

use std::io::{self, Read};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use overply_image::layer::{self, Dialect, Item, WriteOptions, Written};
use overply_image::{Image, ImageConfig, MemoryBlobs, Platform, Result};
use overply_testkit::stdout_of;
use overply_tree::{Change, ContentReader, Entry, FileData, Kind, Meta, Placement, TreePath};

/// Serves text that depends on a file's seed, kept in its hash, and on the offset.
pub struct Generated;

impl ContentReader for Generated {
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let seed = file.id.ok_or_else(|| io::Error::other("unreadable"))?.0[0];
        for (number, chunk) in buffer.chunks_mut(4096).enumerate() {
            let line = format!("{:<63}\n", format!("seed {seed} at {}", offset + number as u64 * 4096));
            chunk.copy_from_slice(&line.repeat(64).as_bytes()[..chunk.len()]);
        }
        Ok(())
    }
}

pub fn file(size: u64, seed: u8) -> Entry {
    Entry::new(
        Meta::with_mode(0o644),
        Kind::File(FileData {
            size,
            placement: Placement::zeros(),
            id: Some(overply_tree::ContentId([seed; 32])),
        }),
    )
}

pub fn directory() -> Entry {
    Entry::directory(Meta::with_mode(0o755))
}

pub fn put(path: &str, entry: Entry) -> Change {
    Change::Put { path: TreePath::new(path), entry }
}

pub fn pack(changes: &[Change], options: WriteOptions) -> (Vec<u8>, Written) {
    let mut blob = Vec::new();
    let written = layer::write(changes, &Generated, &options, &mut blob).unwrap();
    (blob, written)
}

pub fn items(blob: &[u8], dialect: Dialect) -> Result<Vec<(Item, Vec<u8>)>> {
    let mut items = Vec::new();
    layer::read(blob, dialect, |item, content| -> Result<()> {
        let mut bytes = Vec::new();
        content.take(16 << 20).read_to_end(&mut bytes)?;
        items.push((item, bytes));
        Ok(())
    })?;
    Ok(items)
}

pub fn image(layers: &[&[Change]], platform: &Platform) -> Image {
    let (mut config, mut blobs, mut descriptors) =
        (ImageConfig::new(platform), MemoryBlobs::default(), Vec::new());
    for changes in layers {
        let (blob, written) = pack(changes, WriteOptions::default());
        config.rootfs.diff_ids.push(written.plain.diff_id);
        descriptors.push(blobs.insert(&written.blob.media_type, blob));
    }
    Image::new(&config, descriptors, Arc::new(blobs)).unwrap()
}

pub fn shell(directory: &Path, script: &str) -> String {
    stdout_of(Command::new("sh").args(["-ec", script]).current_dir(directory))
}
