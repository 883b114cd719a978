//! Adds to an OCI layout directory.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::files::Files;
use super::{BLOBS, Export, INDEX_FILE, MARKER, MARKER_FILE, blob_name};
use crate::error::AtPath;
use crate::{AtomicFile, BlobSource, Descriptor, Index, Result, annotation, copy_blob, limits};

/// Adds images to the layout at `directory`, which is created if need be.
pub fn write_layout(directory: &Path, exports: &[Export]) -> Result<()> {
    let writer = LayoutWriter::create(directory)?;
    for (blob, source) in exports.iter().flat_map(Export::blobs) {
        writer.add_blob(&*source, &blob)?;
    }
    writer.publish(exports.iter().flat_map(Export::entries).collect())
}

/// Blobs first and `index.json` last, so that a reader never meets a name without its content.
pub struct LayoutWriter {
    directory: PathBuf,
}

impl LayoutWriter {
    pub fn create(directory: &Path) -> Result<Self> {
        fs::create_dir_all(directory.join(BLOBS)).at(directory)?;
        AtomicFile::write(&directory.join(MARKER_FILE), MARKER)?;
        Ok(Self { directory: directory.to_owned() })
    }

    /// Copies a blob in, unless it is there already.
    pub fn add_blob(&self, source: &dyn BlobSource, blob: &Descriptor) -> Result<()> {
        let path = self.directory.join(blob_name(blob.digest));
        if fs::metadata(&path).is_ok_and(|meta| meta.len() == blob.size) {
            return Ok(());
        }
        let output = AtomicFile::create(&path)?;
        copy_blob(source, blob, output.file()).at(&self.directory)?;
        output.commit()
    }

    /// Lists `entries` in `index.json`, in place of earlier ones with the same tag or with none.
    pub fn publish(&self, entries: Vec<Descriptor>) -> Result<()> {
        let lock = File::open(&self.directory).at(&self.directory)?;
        lock.lock().at(&self.directory)?;
        let (files, path) = (Files::Directory(self.directory.clone()), self.directory.join(INDEX_FILE));
        let mut index = Index::new(Vec::new());
        if files.contains(INDEX_FILE) {
            let bytes = files.read(INDEX_FILE, "index", limits::MANIFEST_BYTES);
            index = bytes.and_then(|bytes| Index::parse(&bytes)).at(&path)?;
        }
        let tag = |entry: &Descriptor| entry.annotations.get(annotation::REF_NAME).cloned();
        index.manifests.retain(|old| entries.iter().all(|new| tag(new) != tag(old)));
        index.manifests.extend(entries);
        AtomicFile::write(&path, &index.to_bytes())
    }
}
