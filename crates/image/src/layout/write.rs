//! Adds to an OCI layout directory.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::export::Export;
use super::files::Files;
use super::format::{BLOBS, INDEX_FILE, MARKER, MARKER_FILE, blob_name, check_version};
use super::sweep::BlobLock;
use crate::error::AtPath;
use crate::{
    AtomicFile, BlobReader, BlobSource, Descriptor, Index, Result, VerifyingReader, annotation, copy_blob,
    json, limits,
};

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
    _lock: BlobLock,
}

impl LayoutWriter {
    pub fn create(directory: &Path) -> Result<Self> {
        let files = Files::Directory(directory.to_owned());
        check_version(&files).at(directory)?;
        fs::create_dir_all(directory.join(BLOBS)).at(directory)?;
        if !files.contains(MARKER_FILE) {
            AtomicFile::write(&directory.join(MARKER_FILE), MARKER)?;
        }
        Ok(Self { directory: directory.to_owned(), _lock: BlobLock::share(directory)? })
    }

    /// Copies a blob in, unless it is there already.
    pub fn add_blob(&self, source: &dyn BlobSource, blob: &Descriptor) -> Result<()> {
        let path = self.directory.join(blob_name(blob.digest));
        if fs::metadata(&path).is_ok_and(|meta| meta.len() == blob.size) {
            return Ok(());
        }
        self.write_blob(source, blob)
    }

    /// Like `add_blob`, but reads a blob that is there, and replaces it if it is damaged.
    pub fn mend_blob(&self, source: &dyn BlobSource, blob: &Descriptor) -> Result<()> {
        let verify = |reader| VerifyingReader::new(reader, blob.digest, Some(blob.size)).finish();
        self.open(blob).and_then(verify).map(drop).or_else(|_| self.write_blob(source, blob))
    }

    fn write_blob(&self, source: &dyn BlobSource, blob: &Descriptor) -> Result<()> {
        let output = AtomicFile::create(&self.directory.join(blob_name(blob.digest)))?;
        copy_blob(source, blob, output.file()).at(&self.directory)?;
        output.commit()
    }

    /// Lists `entries` in `index.json`, in place of those with the same tag, or of images with none.
    pub fn publish(&self, entries: Vec<Descriptor>) -> Result<()> {
        let tag_of = |entry: &Descriptor| entry.annotations.get(annotation::REF_NAME).cloned();
        let tags: HashSet<_> = entries.iter().map(tag_of).collect();
        let is_replaced =
            |old: &Descriptor| tags.contains(&tag_of(old)) && (tag_of(old).is_some() || old.may_be_image());
        self.replace_entries(is_replaced, |_| entries)
    }

    /// Takes some entries out of `index.json`, and lists what `renew` makes of them. The index is edited as
    /// plain JSON, so that other tools' entries and fields stay as they are.
    pub fn replace_entries(
        &self,
        is_taken: impl Fn(&Descriptor) -> bool,
        renew: impl FnOnce(Vec<Descriptor>) -> Vec<Descriptor>,
    ) -> Result<()> {
        let lock = File::open(&self.directory).at(&self.directory)?;
        lock.lock().at(&self.directory)?;
        let (files, path) = (Files::Directory(self.directory.clone()), self.directory.join(INDEX_FILE));
        let bytes = if files.contains(INDEX_FILE) {
            files.read(INDEX_FILE, "index", limits::MANIFEST_BYTES).at(&path)?
        } else {
            Index::new(Vec::new()).to_bytes()
        };
        Index::parse(&bytes).at(&path)?;
        let mut index: Map<String, Value> = json::parse("index", &bytes, limits::MANIFEST_BYTES).at(&path)?;
        let (mut kept, mut taken) = (Vec::new(), Vec::new());
        for entry in index.get("manifests").and_then(Value::as_array).into_iter().flatten() {
            match Descriptor::deserialize(entry) {
                Ok(old) if is_taken(&old) => taken.push(old),
                _ => kept.push(entry.clone()),
            }
        }
        kept.extend(renew(taken).iter().map(|new| serde_json::json!(new)));
        index.insert("manifests".into(), kept.into());
        AtomicFile::write(&path, &json::to_bytes(&index))
    }
}

impl BlobSource for LayoutWriter {
    fn open(&self, blob: &Descriptor) -> io::Result<BlobReader> {
        Ok(Box::new(Files::Directory(self.directory.clone()).open(&blob_name(blob.digest))?))
    }
}
