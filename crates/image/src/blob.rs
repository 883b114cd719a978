//! Where an image's bytes come from.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::{Descriptor, Digest, Error, Result, VerifyingReader, limits};

pub(crate) const COPY_BUFFER: usize = 256 << 10;

pub type BlobReader = Box<dyn Read + Send>;

/// A store, a registry, a layout or an archive. Wrap errors of your own in `io::Error::other`.
pub trait BlobSource: Send + Sync {
    /// Opens a blob, a manifest or an index. Callers verify what they read.
    fn open(&self, descriptor: &Descriptor) -> io::Result<BlobReader>;

    /// The blob as part of a local file that is known to match its digest, so that the kernel can
    /// copy it unread. Sources that have not verified their content give `None`.
    fn verified_file(&self, _descriptor: &Descriptor) -> io::Result<Option<FileRange>> {
        Ok(None)
    }

    /// How many blobs to read at once.
    fn parallel_reads(&self) -> usize {
        4
    }
}

/// Part of a file. Reading consumes the range and leaves the file's own position alone.
#[derive(Clone, Debug)]
pub struct FileRange {
    pub file: Arc<File>,
    pub offset: u64,
    pub len: u64,
}

impl FileRange {
    pub fn whole(file: File) -> io::Result<Self> {
        Ok(Self { len: file.metadata()?.len(), offset: 0, file: Arc::new(file) })
    }

    /// Appends the range to `out`, inside the kernel where both files allow it.
    pub fn copy_to(mut self, mut out: &File) -> io::Result<()> {
        while self.len > 0 {
            let wanted = self.len.min(1 << 30) as usize;
            match rustix::fs::copy_file_range(&*self.file, Some(&mut self.offset), out, None, wanted) {
                Ok(count @ 1..) => self.len -= count as u64,
                // A pipe, or another filesystem. A real fault shows again below.
                _ => break,
            }
        }
        io::copy(&mut BufReader::with_capacity(COPY_BUFFER, &mut self), &mut out)?;
        if self.len > 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.len.min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], self.offset)?;
        self.offset += count as u64;
        self.len -= count as u64;
        Ok(count)
    }
}

/// Reads a small blob whole and verifies it. `what` names it if it is larger than `limit`.
pub fn read_document(
    source: &dyn BlobSource,
    descriptor: &Descriptor,
    what: &'static str,
    limit: u64,
) -> Result<Vec<u8>> {
    limits::check(what, descriptor.size, limit, "bytes")?;
    let mut bytes = Vec::with_capacity(descriptor.size as usize);
    open_verified(source, descriptor)?.read_to_end(&mut bytes).map_err(in_blob(descriptor))?;
    Ok(bytes)
}

/// Appends a blob to `out`, verifying it unless the source vouches for it.
pub fn copy_blob(source: &dyn BlobSource, descriptor: &Descriptor, mut out: &File) -> Result<()> {
    match source.verified_file(descriptor).map_err(in_blob(descriptor))? {
        Some(range) if range.len == descriptor.size => range.copy_to(out).map_err(in_blob(descriptor)),
        _ => stream_blob(source, descriptor, &mut out),
    }
}

pub(crate) fn stream_blob(source: &dyn BlobSource, blob: &Descriptor, out: &mut dyn Write) -> Result<()> {
    let mut reader = BufReader::with_capacity(COPY_BUFFER, open_verified(source, blob)?);
    io::copy(&mut reader, out).map(drop).map_err(in_blob(blob))
}

pub(crate) fn open_verified(
    source: &dyn BlobSource,
    blob: &Descriptor,
) -> Result<VerifyingReader<BlobReader>> {
    Ok(VerifyingReader::new(source.open(blob).map_err(in_blob(blob))?, blob.digest, Some(blob.size)))
}

pub(crate) fn in_blob(blob: &Descriptor) -> impl Fn(io::Error) -> Error {
    |cause| Error::Blob { digest: blob.digest, cause }
}

/// Blobs held in memory.
#[derive(Clone, Default)]
pub struct MemoryBlobs(HashMap<Digest, Arc<[u8]>>);

impl MemoryBlobs {
    pub fn insert(&mut self, media_type: &str, bytes: impl Into<Arc<[u8]>>) -> Descriptor {
        let bytes = bytes.into();
        let descriptor = Descriptor::of(media_type, &bytes);
        self.0.insert(descriptor.digest, bytes);
        descriptor
    }

    pub fn get(&self, digest: Digest) -> Option<&[u8]> {
        self.0.get(&digest).map(|bytes| &**bytes)
    }
}

impl BlobSource for MemoryBlobs {
    fn open(&self, descriptor: &Descriptor) -> io::Result<BlobReader> {
        let bytes = self.0.get(&descriptor.digest).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(Cursor::new(Arc::clone(bytes))))
    }
}
