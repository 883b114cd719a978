//! Reads an image of the store without adding to it: a layer that has no blob yet is streamed as a tar.

use std::collections::HashMap;
use std::io::{self, PipeReader, Read};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use overply_image::layer::{self, WriteOptions};
use overply_image::{BlobReader, BlobSource, Compression, Descriptor, Digest, Image, media_type};
use overply_store::{LayerForm, Store, StoreImage};

use crate::failure::Failure;

pub fn open(store: &Store, image: &StoreImage) -> Result<Image, Failure> {
    let (mut blobs, mut deferred) = (Vec::new(), HashMap::new());
    for layer in &image.layers {
        blobs.push(match layer.form {
            LayerForm::Blob(ref blob) => (**blob).clone(),
            LayerForm::Deferred { size, changes, clamp_mtime, .. } => {
                deferred.insert(layer.diff_id, (changes, clamp_mtime));
                Descriptor::new(media_type::OCI_LAYER, layer.diff_id, size)
            }
        });
    }
    let source = Arc::new(StoredLayers { store: store.clone(), deferred });
    Ok(Image::from_config_bytes(image.config_bytes.clone(), blobs, image.media_types, source)?)
}

struct StoredLayers {
    store: Store,
    /// By diff ID: the blob that lists the changes, and the latest time.
    deferred: HashMap<Digest, (Digest, Option<i64>)>,
}

impl BlobSource for StoredLayers {
    fn open(&self, descriptor: &Descriptor) -> io::Result<BlobReader> {
        let Some(&(listing, clamp_mtime)) = self.deferred.get(&descriptor.digest) else {
            return self.store.blobs().open(descriptor);
        };
        let listing = self.store.blobs().read(listing).map_err(io::Error::other)?;
        let changes = overply_tree::decode_changes(&listing).map_err(io::Error::other)?;
        let content = self.store.snapshots().content().map_err(io::Error::other)?;
        let (pipe, mut out) = io::pipe()?;
        let writer = thread::Builder::new().spawn(move || {
            let options = WriteOptions {
                compression: Compression::Uncompressed,
                clamp_mtime,
                ..WriteOptions::default()
            };
            layer::write(&changes, &*content, &options, &mut out)?;
            Ok(())
        })?;
        Ok(Box::new(TarStream { pipe, writer: Some(writer) }))
    }
}

/// Ends with the writer's error, if it had one.
struct TarStream {
    pipe: PipeReader,
    writer: Option<JoinHandle<io::Result<()>>>,
}

impl Read for TarStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.pipe.read(buffer)?;
        if let Some(writer) = self.writer.take_if(|_| count == 0 && !buffer.is_empty()) {
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(count)
    }
}
