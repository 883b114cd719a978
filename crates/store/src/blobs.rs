//! Files named by their SHA-256 digest.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_image::{BlobReader, BlobSource, Descriptor, Digest, FileRange, Hasher};
use tempfile::NamedTempFile;

use crate::handle::Handle;
use crate::{Held, Result};

#[derive(Clone)]
pub struct Blobs(pub(crate) Arc<Handle>);

/// A blob being written. It vanishes unless it is committed.
pub struct BlobWriter {
    pub(crate) blobs: Blobs,
    pub(crate) file: NamedTempFile,
}

impl BlobWriter {
    /// The caller has computed or verified `digest`.
    pub fn commit(self, digest: Digest) -> Result<()> {
        if !self.blobs.has(digest)? {
            let path =
                self.file.into_temp_path().keep().map_err(|error| error.error).or_cannot("store", digest)?;
            self.blobs.0.queue.add_blob(digest, path);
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

impl Blobs {
    /// A blob that is there, or is added later, stays for as long as the lease lasts.
    pub fn has(&self, digest: Digest) -> Result<bool> {
        self.0.lease.add(Held::Blob(digest))?;
        Ok(self.0.queue.blob(digest).is_some() || self.0.layout().blob(digest).exists())
    }

    pub fn file(&self, digest: Digest) -> io::Result<File> {
        // A pending blob may be renamed into place at any moment.
        let pending = self.0.queue.blob(digest).and_then(|path| File::open(path).ok());
        pending.map_or_else(|| File::open(self.0.layout().blob(digest)), Ok)
    }

    pub fn read(&self, digest: Digest) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file(digest).and_then(|mut file| file.read_to_end(&mut bytes)).or_cannot("read blob", digest)?;
        Ok(bytes)
    }

    pub fn writer(&self) -> Result<BlobWriter> {
        let scratch = self.0.scratch()?;
        let file = NamedTempFile::new_in(&scratch).or_cannot("create a file in", scratch.display())?;
        Ok(BlobWriter { blobs: self.clone(), file })
    }

    pub fn add(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.has(digest)? {
            let mut writer = self.writer()?;
            writer.write_all(bytes).or_cannot("store", digest)?;
            writer.commit(digest)?;
        }
        Ok(digest)
    }

    pub fn add_in_parts(&self, parts: impl Iterator<Item = Vec<u8>>) -> Result<Digest> {
        let (mut writer, mut hasher) = (self.writer()?, Hasher::new());
        for part in parts {
            hasher.update(&part);
            writer.write_all(&part).or_cannot("write", writer.file.path().display())?;
        }
        writer.commit(hasher.finish())?;
        Ok(hasher.finish())
    }
}

impl BlobSource for Blobs {
    fn open(&self, descriptor: &Descriptor) -> io::Result<BlobReader> {
        Ok(Box::new(self.file(descriptor.digest)?))
    }

    fn verified_file(&self, descriptor: &Descriptor) -> io::Result<Option<FileRange>> {
        FileRange::whole(self.file(descriptor.digest)?).map(Some)
    }
}
