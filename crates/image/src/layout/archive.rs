//! Writes one tar that serves both `docker load` and OCI tools.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use super::docker::Listing;
use super::export::Export;
use super::format::{BLOBS, DOCKER_FILE, INDEX_FILE, MARKER, MARKER_FILE, blob_name};
use crate::blob::stream_blob;
use crate::error::AtPath;
use crate::tar::{self, Header, Type};
use crate::{AtomicFile, BlobSource, Descriptor, Digest, Index, Platform, Result, copy_blob, json};

/// Writes an archive that appears at `path` only when it is complete.
pub fn save_archive(path: &Path, exports: &[Export]) -> Result<()> {
    let output = AtomicFile::create(path)?;
    let mut file = output.file();
    write_members(&mut file, exports, HashSet::new(), |file, source, blob| copy_blob(source, blob, file))
        .at(path)?;
    output.commit()
}

/// Writes an archive to a stream.
pub fn write_archive(out: impl Write, exports: &[Export]) -> Result<()> {
    write_archive_without(out, exports, HashSet::new())
}

/// For a reader that has the blobs in `left_out` already.
pub fn write_archive_without(
    mut out: impl Write,
    exports: &[Export],
    left_out: HashSet<Digest>,
) -> Result<()> {
    write_members(&mut out, exports, left_out, |out, source, blob| stream_blob(source, blob, out))?;
    Ok(out.flush()?)
}

fn write_members<W: Write>(
    out: &mut W,
    exports: &[Export],
    mut written: HashSet<Digest>,
    copy: impl Fn(&mut W, &dyn BlobSource, &Descriptor) -> Result<()>,
) -> Result<()> {
    let index = Index::new(exports.iter().flat_map(Export::entries).collect());
    let listings: Vec<Listing> = exports.iter().filter_map(listing).collect();
    let mut start = Vec::new();
    for (name, bytes) in
        [(MARKER_FILE, MARKER), (INDEX_FILE, &index.to_bytes()), (DOCKER_FILE, &json::to_bytes(&listings))]
    {
        start.extend(header(name, bytes.len() as u64)?);
        start.extend_from_slice(bytes);
        start.extend_from_slice(tar::padding(bytes.len() as u64));
    }
    start.extend([header("blobs/", 0)?, header(BLOBS, 0)?].concat());
    out.write_all(&start)?;

    for (blob, source) in exports.iter().flat_map(Export::blobs) {
        if written.insert(blob.digest) {
            out.write_all(&header(&blob_name(blob.digest), blob.size)?)?;
            copy(out, &*source, &blob)?;
            out.write_all(tar::padding(blob.size))?;
        }
    }
    Ok(out.write_all(&tar::END)?)
}

/// Classic Docker holds one platform per name: it gets the host's, or else the first.
fn listing(export: &Export) -> Option<Listing> {
    let image = export.image_for(&Platform::host()).or(export.images.first())?;
    Some(Listing::new(image, &export.names))
}

fn header(name: &str, size: u64) -> Result<Vec<u8>> {
    let (kind, mode) = if name.ends_with('/') { (Type::Directory, 0o755) } else { (Type::File, 0o644) };
    let mut bytes = Vec::new();
    Header { kind, mode, size, path: name.into(), ..Header::default() }.encode(&mut bytes)?;
    Ok(bytes)
}
