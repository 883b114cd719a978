//! Layers whose blobs may be elsewhere, or may not have been written yet.

use std::io::{self, Write};
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_image::layer::{self, Plain, WriteOptions};
use overply_image::{BlobSource, Compression, Descriptor, Digest, Hasher, VerifyingReader, limits};
use overply_tree::{Change, ContentReader, TreePath};
use serde::{Deserialize, Serialize};

use crate::pieces::{Encoding, KnownPieces};
use crate::{Blobs, Held, Record, Records, Result, Snapshot, SnapshotId, Snapshots, StoreError};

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
        let mut hasher = Hasher::new();
        overply_tree::encode_changes(changes).for_each(|part| hasher.update(&part));
        hasher.finish() == listing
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
        let key = format!("{listing} {}", clamp_mtime.map(|time| time.to_string()).unwrap_or_default());
        let TarDigest { diff_id, size } = match self.records.get(&key)? {
            Some(known) => known,
            None => {
                slow_holes(changes, reader)?;
                let Plain { diff_id, size } = match compression {
                    Some(compression) => self.write_blob(changes, reader, clamp_mtime, compression)?.0,
                    None => layer::diff_id(changes, reader, clamp_mtime).map_err(write_error)?,
                };
                self.records.put_later(&key, &TarDigest { diff_id, size })?;
                TarDigest { diff_id, size }
            }
        };
        let form = LayerForm::Deferred { size, changes: listing, snapshot: snapshot.id(), clamp_mtime };
        Ok(Layer { diff_id, form, source: None })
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
        let (plain, blob) =
            self.write_blob(&changes, &*self.snapshots.content()?, clamp_mtime, compression)?;
        if plain.diff_id != layer.diff_id {
            return Err(write_error(overply_image::Error::DigestMismatch {
                expected: layer.diff_id,
                actual: plain.diff_id,
            }));
        }
        Ok(blob)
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

    fn write_blob(
        &self,
        changes: &[Change],
        reader: &dyn ContentReader,
        clamp_mtime: Option<i64>,
        compression: Compression,
    ) -> Result<(Plain, Descriptor)> {
        let pieces = KnownPieces::load(&self.records, &self.blobs)?;
        let options =
            WriteOptions { compression, clamp_mtime, cache: Some(&pieces), ..WriteOptions::default() };
        let mut writer = self.blobs.writer()?;
        let written = layer::write(changes, reader, &options, &mut writer).map_err(write_error)?;
        writer.commit(written.blob.digest)?;
        self.records
            .put_later(&Encoding::key(written.plain.diff_id, compression), &Encoding::new(&written))?;
        Ok((written.plain, written.blob))
    }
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
