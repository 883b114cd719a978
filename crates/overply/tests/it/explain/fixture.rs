//! Images with chosen layers.

use std::io;
use std::sync::Arc;

use overply_image::layer::{self, WriteOptions};
use overply_image::{Compression, Export, History, Image, ImageConfig, MemoryBlobs, Platform, save_archive};
use overply_tree::{Change, ContentReader, Entry, FileData, Kind, Meta, Placement, TreePath};
use serde_json::Value;

use crate::sandbox::Sandbox;

pub const ARCHIVE: &str = "oci-archive:image.tar";

/// A file's content is the first byte of its hash, repeated.
struct Repeated;

impl ContentReader for Repeated {
    fn read_at(&self, file: &FileData, _offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.copy_from_slice(&vec![file.id.unwrap().0[0]; buffer.len()]);
        Ok(())
    }
}

pub fn file(path: impl AsRef<[u8]>, size: u64, byte: u8) -> Change {
    file_with(path, size, byte, |_| {})
}

pub fn file_with(path: impl AsRef<[u8]>, size: u64, byte: u8, edit: impl FnOnce(&mut Entry)) -> Change {
    let data =
        FileData { size, placement: Placement::zeros(), id: Some(overply_tree::ContentId([byte; 32])) };
    let mut entry = Entry::new(Meta::with_mode(0o644), Kind::File(data));
    edit(&mut entry);
    Change::Put { path: TreePath::new(path), entry }
}

pub fn delete(path: &str) -> Change {
    Change::Delete { path: TreePath::new(path) }
}

/// Each layer comes with its instruction.
pub fn image(layers: &[(&str, Vec<Change>)]) -> Image {
    let (mut config, mut blobs) = (ImageConfig::new(&Platform::host()), MemoryBlobs::default());
    config.history.push(History { created_by: "ENV A=1".into(), empty_layer: true, ..History::default() });
    let options = WriteOptions { compression: Compression::Gzip, ..WriteOptions::default() };
    let pack = |(instruction, changes): &(&str, Vec<Change>)| {
        let mut blob = Vec::new();
        let written = layer::write(changes, &Repeated, &options, &mut blob).unwrap();
        config.rootfs.diff_ids.push(written.plain.diff_id);
        config.history.push(History { created_by: (*instruction).into(), ..History::default() });
        blobs.insert(&written.blob.media_type, blob)
    };
    let descriptors = layers.iter().map(pack).collect();
    Image::new(&config, descriptors, Arc::new(blobs)).unwrap()
}

/// 3,000 of its 6,000 bytes are moved.
pub fn moved_tree() -> Image {
    image(&[
        ("COPY . /src", vec![file("src/a", 1000, 1), file("src/b", 2000, 2)]),
        ("RUN mv /src /app", vec![delete("src"), file("app/a", 1000, 1), file("app/b", 2000, 2)]),
    ])
}

/// A sandbox in which [`ARCHIVE`] is `image`, named `app:1`.
pub fn holding(image: Image) -> Sandbox {
    let sandbox = Sandbox::new();
    let export = Export::new(vec!["app:1".parse().unwrap()], vec![image]);
    save_archive(&sandbox.context().join("image.tar"), &[export]).unwrap();
    sandbox
}

#[track_caller]
pub fn report(sandbox: &Sandbox, image: &str) -> Value {
    sandbox.run(&["explain", "--json", image]).succeeds().json()
}
