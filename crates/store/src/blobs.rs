//! Files named by their SHA-256 digest.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use overply_disk::OrDiskError;
use overply_image::{BlobReader, BlobSource, Descriptor, Digest, FileRange, Hasher};
use tempfile::NamedTempFile;

use crate::{Held, Result, Store};

/// A blob being written. It vanishes unless it is committed.
pub struct BlobWriter {
    store: Store,
    file: NamedTempFile,
}

impl BlobWriter {
    /// The caller has computed or verified `digest`.
    pub fn commit(self, digest: Digest) -> Result<()> {
        if !self.store.has_blob(digest)? {
            let path =
                self.file.into_temp_path().keep().map_err(|error| error.error).or_cannot("store", digest)?;
            self.store.0.publisher.add_blob(digest, path);
        }
        Ok(())
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Store {
    pub(crate) fn blob_path(&self, digest: Digest) -> PathBuf {
        self.0.layout.blobs().join(digest.hex())
    }

    /// A blob that is there, or is added later, stays for as long as this store is open.
    pub fn has_blob(&self, digest: Digest) -> Result<bool> {
        self.0.leases.take(Held::Blob(digest).lease())?;
        Ok(self.0.publisher.pending_blob(digest).is_some() || self.blob_path(digest).exists())
    }

    pub fn open_blob(&self, digest: Digest) -> io::Result<File> {
        // A pending blob may be renamed into place at any moment.
        let pending = self.0.publisher.pending_blob(digest).and_then(|path| File::open(path).ok());
        pending.map_or_else(|| File::open(self.blob_path(digest)), Ok)
    }

    pub fn read_blob(&self, digest: Digest) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_blob(digest)
            .and_then(|mut file| file.read_to_end(&mut bytes))
            .or_cannot("read blob", digest)?;
        Ok(bytes)
    }

    pub fn blob_writer(&self) -> Result<BlobWriter> {
        let scratch = self.scratch()?;
        let file = NamedTempFile::new_in(&scratch).or_cannot("create a file in", scratch.display())?;
        Ok(BlobWriter { store: self.clone(), file })
    }

    pub fn add_blob(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.has_blob(digest)? {
            let mut writer = self.blob_writer()?;
            writer.write_all(bytes).or_cannot("store", digest)?;
            writer.commit(digest)?;
        }
        Ok(digest)
    }

    pub(crate) fn add_blob_in_parts(&self, parts: impl Iterator<Item = Vec<u8>>) -> Result<Digest> {
        let (mut writer, mut hasher) = (self.blob_writer()?, Hasher::new());
        for part in parts {
            hasher.update(&part);
            writer.write_all(&part).or_cannot("write", writer.file.path().display())?;
        }
        writer.commit(hasher.finish())?;
        Ok(hasher.finish())
    }
}

impl BlobSource for Store {
    fn open(&self, descriptor: &Descriptor) -> io::Result<BlobReader> {
        Ok(Box::new(self.open_blob(descriptor.digest)?))
    }

    fn verified_file(&self, descriptor: &Descriptor) -> io::Result<Option<FileRange>> {
        FileRange::whole(self.open_blob(descriptor.digest)?).map(Some)
    }
}
