//! Layers whose blobs may be elsewhere, or may not have been written yet.

use std::io::{self, Write};
use std::num::NonZero;
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_image::layer::{self, Plain, WriteOptions, Written};
use overply_image::{BlobSource, Compression, Descriptor, Digest, Hasher, VerifyingReader, limits};
use overply_tree::{Change, ContentReader, TreePath};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::pieces::{Encoding, KnownPieces};
use crate::{BlobWriter, Blobs, Held, Record, Records, Result, Snapshot, SnapshotId, Snapshots, StoreError};

#[derive(Clone, Serialize, Deserialize)]
pub struct Layer {
    pub diff_id: Digest,
    pub form: LayerForm,
    /// Where to fetch a blob that the store lacks.
    #[serde(skip)]
    pub source: Option<Arc<dyn BlobSource>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LayerForm {
    Blob(Box<Descriptor>),
    /// Built here. Its tar is written again from `changes` when something needs it.
    Deferred {
        /// Of the tar.
        size: u64,
        /// The blob that lists the changes.
        changes: Digest,
        /// Holds the files that the changes point to.
        snapshot: Option<SnapshotId>,
        clamp_mtime: Option<i64>,
    },
}

impl Layer {
    pub fn from_blob(diff_id: Digest, blob: Descriptor, source: Arc<dyn BlobSource>) -> Self {
        Self { diff_id, form: LayerForm::Blob(Box::new(blob)), source: Some(source) }
    }

    pub fn blob(&self) -> Option<&Descriptor> {
        if let LayerForm::Blob(blob) = &self.form { Some(blob) } else { None }
    }

    /// The bytes of the blob, or of the tar if there is no blob yet.
    pub fn size(&self) -> u64 {
        match &self.form {
            LayerForm::Blob(blob) => blob.size,
            LayerForm::Deferred { size, .. } => *size,
        }
    }

    /// Whether it was built here from `changes`, with their own times.
    pub fn has_exactly(&self, changes: &[Change]) -> bool {
        let LayerForm::Deferred { changes: listing, clamp_mtime: None, .. } = self.form else { return false };
        listing_digest(changes) == listing
    }

    pub fn holds(&self) -> Vec<Held> {
        match &self.form {
            LayerForm::Blob(blob) => vec![Held::Blob(blob.digest)],
            LayerForm::Deferred { changes, snapshot, .. } => {
                [Some(Held::Blob(*changes)), snapshot.map(Held::Snapshot)].into_iter().flatten().collect()
            }
        }
    }
}

/// What a list of changes hashes to as a tar.
#[derive(Serialize, Deserialize)]
struct TarDigest {
    diff_id: Digest,
    size: u64,
}

impl TarDigest {
    fn key(listing: Digest, clamp_mtime: Option<i64>) -> String {
        format!("{listing} {}", clamp_mtime.map(|time| time.to_string()).unwrap_or_default())
    }
}

impl Record for TarDigest {
    const KIND: &'static str = "tar";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        Vec::new()
    }
}

pub struct Layers {
    pub(crate) blobs: Blobs,
    pub(crate) records: Records,
    pub(crate) snapshots: Snapshots,
}

impl Layers {
    /// The layer with `changes`, whose files lie in `snapshot` or beneath it and are read through
    /// `reader`. With `compression`, its blob is made in the same pass as its digest.
    pub fn build(
        &self,
        changes: &[Change],
        snapshot: &Snapshot,
        reader: &dyn ContentReader,
        clamp_mtime: Option<i64>,
        compression: Option<Compression>,
    ) -> Result<Layer> {
        let listing = self.blobs.add_in_parts(overply_tree::encode_changes(changes))?;
        let key = TarDigest::key(listing, clamp_mtime);
        let TarDigest { diff_id, size } = match self.records.get(&key)? {
            Some(known) => known,
            None => {
                slow_holes(changes, reader)?;
                let Plain { diff_id, size } = match compression {
                    Some(compression) => {
                        let (file, written) = match self.blobs.0.recent.take_early(&key, compression) {
                            Some(early) => early,
                            None => self.compress(changes, reader, options(compression, clamp_mtime))?,
                        };
                        self.keep(file, &written, compression)?;
                        written.plain
                    }
                    None => layer::diff_id(changes, reader, clamp_mtime).map_err(write_error)?,
                };
                self.records.put_later(&key, &TarDigest { diff_id, size })?;
                TarDigest { diff_id, size }
            }
        };
        let form = LayerForm::Deferred { size, changes: listing, snapshot: snapshot.id(), clamp_mtime };
        Ok(Layer { diff_id, form, source: None })
    }

    /// Does the work of [`Layers::build`] before it is known to be needed, on all cores but one. No blob
    /// enters the store. Even if `reader` stops it, what it has compressed serves later layers.
    pub fn build_early(
        &self,
        changes: &[Change],
        reader: &dyn ContentReader,
        clamp_mtime: Option<i64>,
        compression: Option<Compression>,
    ) -> Result<()> {
        let key = TarDigest::key(listing_digest(changes), clamp_mtime);
        if self.records.peek::<TarDigest>(&key)?.is_some() || slow_holes(changes, reader)?.is_some() {
            return Ok(());
        }
        let spare_cores = std::thread::available_parallelism().map_or(0, |cores| cores.get() - 1);
        let workers = NonZero::new(spare_cores.max(1));
        let options = WriteOptions {
            workers,
            ..options(compression.unwrap_or(Compression::Uncompressed), clamp_mtime)
        };
        let Some(compression) = compression else {
            let Plain { diff_id, size } =
                layer::write(changes, reader, &options, &mut io::sink()).map_err(write_error)?.plain;
            return self.records.put_later(&key, &TarDigest { diff_id, size });
        };
        let (file, written) = self.compress(changes, reader, options)?;
        self.blobs.0.recent.add_early(key, compression, file, written);
        Ok(())
    }

    /// The layer's blob. One that has to be written gets `compression`; an existing one stays as it is.
    pub fn encode(&self, layer: &Layer, compression: Compression) -> Result<Descriptor> {
        let (changes, clamp_mtime) = match &layer.form {
            LayerForm::Blob(blob) => return Ok((**blob).clone()),
            LayerForm::Deferred { changes, clamp_mtime, .. } => (*changes, *clamp_mtime),
        };
        if let Some(known) = self.records.get::<Encoding>(&Encoding::key(layer.diff_id, compression))? {
            return Ok(known.blob);
        }
        let changes = overply_tree::decode_changes(&self.blobs.read(changes)?)?;
        let (file, written) =
            self.compress(&changes, &*self.snapshots.content()?, options(compression, clamp_mtime))?;
        if written.plain.diff_id != layer.diff_id {
            let (expected, actual) = (layer.diff_id, written.plain.diff_id);
            return Err(write_error(overply_image::Error::DigestMismatch { expected, actual }));
        }
        self.keep(file, &written, compression)?;
        Ok(written.blob)
    }

    /// Lets a layer that is built here with the same tar use the blob of `layer`, which the store has.
    pub(crate) fn adopt(&self, layer: &Layer) -> Result<()> {
        let LayerForm::Blob(blob) = &layer.form else { return Ok(()) };
        let Some(compression) = Compression::from_media_type(&blob.media_type) else { return Ok(()) };
        let key = Encoding::key(layer.diff_id, compression);
        if self.records.peek::<Encoding>(&key)?.is_some() {
            return Ok(());
        }
        self.records.put_later(
            &key,
            &Encoding::whole(Descriptor::new(compression.media_type(), blob.digest, blob.size)),
        )
    }

    /// Copies the layer's blob into the store, if it is elsewhere.
    pub fn fetch(&self, layer: &Layer) -> Result<()> {
        let LayerForm::Blob(blob) = &layer.form else { return Ok(()) };
        if self.blobs.has(blob.digest)? {
            return Ok(());
        }
        let mut writer = self.blobs.writer()?;
        let mut copy = || {
            let reader = layer.source.as_ref().ok_or(io::ErrorKind::NotFound)?.open(blob)?;
            let verified = VerifyingReader::new(reader, blob.digest, Some(blob.size));
            io::copy(&mut io::BufReader::with_capacity(overply_tree::CHUNK_BYTES, verified), &mut writer)?;
            writer.flush()
        };
        copy().or_cannot("fetch layer", blob.digest.short())?;
        writer.commit(blob.digest)
    }

    fn compress(
        &self,
        changes: &[Change],
        reader: &dyn ContentReader,
        options: WriteOptions<'_>,
    ) -> Result<(NamedTempFile, Written)> {
        let mut file = self.blobs.writer()?.file;
        let output = file.as_file().try_clone().or_cannot("open", file.path().display())?;
        let pieces = KnownPieces::load(&self.records, &self.blobs, output)?;
        let options = WriteOptions { cache: Some(&pieces), ..options };
        let written = layer::write(changes, reader, &options, file.as_file_mut()).map_err(write_error)?;
        Ok((file, written))
    }

    fn keep(&self, file: NamedTempFile, written: &Written, compression: Compression) -> Result<()> {
        BlobWriter { blobs: self.blobs.clone(), file }.commit(written.blob.digest)?;
        self.records.put_later(&Encoding::key(written.plain.diff_id, compression), &Encoding::new(written))
    }
}

fn options(compression: Compression, clamp_mtime: Option<i64>) -> WriteOptions<'static> {
    WriteOptions { compression, clamp_mtime, ..WriteOptions::default() }
}

fn listing_digest(changes: &[Change]) -> Digest {
    let mut hasher = Hasher::new();
    overply_tree::encode_changes(changes).for_each(|part| hasher.update(&part));
    hasher.finish()
}

/// The file of `changes` with the most holes, and their bytes, if they make a tar slow to write.
/// A tar holds them as zeros, since its sparse forms are beyond some readers and discouraged by OCI. They
/// take a second per gigabyte to hash, and fill the disk that they are unpacked on, so too many are refused.
pub fn slow_holes<'a>(
    changes: &'a [Change],
    reader: &dyn ContentReader,
) -> Result<Option<(&'a TreePath, u64)>> {
    const SLOW_BYTES: u64 = 1 << 30;
    let holes = changes.iter().filter_map(|change| {
        let file = change.entry()?.file().filter(|file| file.size >= SLOW_BYTES)?;
        Some((change.path(), file.size - overply_disk::data_bytes(reader, file)))
    });
    match holes.max_by_key(|&(_, bytes)| bytes) {
        Some((path, bytes)) if bytes > limits::HOLE_BYTES => {
            Err(StoreError::HugeHoles { path: path.clone(), bytes })
        }
        most => Ok(most.filter(|&(_, bytes)| bytes >= SLOW_BYTES)),
    }
}

fn write_error(error: overply_image::Error) -> StoreError {
    StoreError::WriteLayer(error.into())
}
