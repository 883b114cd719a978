//! Adds to an OCI layout directory.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::export::Export;
use super::files::Files;
use super::format::{BLOBS, INDEX_FILE, MARKER, MARKER_FILE, blob_name, check_version};
use crate::error::AtPath;
use crate::{AtomicFile, BlobSource, Descriptor, Index, Result, annotation, copy_blob, json, limits};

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
        let files = Files::Directory(directory.to_owned());
        check_version(&files).at(directory)?;
        fs::create_dir_all(directory.join(BLOBS)).at(directory)?;
        if !files.contains(MARKER_FILE) {
            AtomicFile::write(&directory.join(MARKER_FILE), MARKER)?;
        }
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

    /// Lists `entries` in `index.json`, in place of those with the same tag, or of images with none.
    pub fn publish(&self, entries: Vec<Descriptor>) -> Result<()> {
        let lock = File::open(&self.directory).at(&self.directory)?;
        lock.lock().at(&self.directory)?;
        let (files, path) = (Files::Directory(self.directory.clone()), self.directory.join(INDEX_FILE));
        let bytes = if files.contains(INDEX_FILE) {
            files.read(INDEX_FILE, "index", limits::MANIFEST_BYTES).at(&path)?
        } else {
            Index::new(Vec::new()).to_bytes()
        };
        AtomicFile::write(&path, &with_entries(&bytes, &entries).at(&path)?)
    }
}

/// Edits the index as plain JSON, so that other tools' entries and fields stay as they are.
fn with_entries(index: &[u8], entries: &[Descriptor]) -> Result<Vec<u8>> {
    Index::parse(index)?;
    let mut index: Map<String, Value> = json::parse("index", index, limits::MANIFEST_BYTES)?;
    let is_replaced = |old: &Value| {
        let tag = old["annotations"][annotation::REF_NAME].as_str();
        entries.iter().any(|new| new.annotations.get(annotation::REF_NAME).map(String::as_str) == tag)
            && (tag.is_some() || Descriptor::deserialize(old).is_ok_and(|old| old.may_be_image()))
    };
    let old = index.get("manifests").and_then(Value::as_array).into_iter().flatten();
    let kept = old.filter(|old| !is_replaced(old)).cloned();
    let manifests = kept.chain(entries.iter().map(|new| serde_json::json!(new))).collect();
    index.insert("manifests".into(), manifests);
    Ok(json::to_bytes(&index))
}
