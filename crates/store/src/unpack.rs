//! From an image's layers to a snapshot.

use std::collections::HashSet;
use std::io::{self, Read, Write};

use overply_image::layer::Dialect;
use overply_image::{BlobSource, Compression, Digest, Image, VerifyingReader, chain_ids};
use overply_tree::{Meta, TreePath};
use serde::{Deserialize, Serialize};

use crate::{
    Archive, BlobWriter, Held, ImageRecord, Layer, Record, Result, Snapshot, SnapshotId, Spool, Store,
    StoreError, StoreImage,
};

/// Layers that are fetched and decompressed at the same time.
const PARALLEL_LAYERS: usize = 4;

/// The snapshot of the layers with some chain ID.
#[derive(Serialize, Deserialize)]
struct Chain {
    snapshot: Option<SnapshotId>,
}

impl Record for Chain {
    const KIND: &'static str = "chain";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        self.snapshot.map(Held::Snapshot).into_iter().collect()
    }
}

impl Store {
    /// `image`, fetched and unpacked, ready for [`Store::add_images`]. One that the store has already
    /// keeps its blobs.
    pub fn import_image(&self, image: &Image) -> Result<StoreImage> {
        let mut imported = self.image(image.id())?.unwrap_or_else(|| image.into());
        imported.snapshot = self.image_snapshot(&imported)?.id();
        imported.layers.iter().try_for_each(|layer| self.fetch_layer(layer))?;
        Ok(imported)
    }

    /// Drops the layers of `removed` that no image shares from the cache, and gives their snapshots,
    /// the topmost first.
    pub(crate) fn forget_unpacked(&self, removed: &ImageRecord) -> Result<Vec<Held>> {
        let chain_of = |record: &ImageRecord| {
            chain_ids(&record.layers.iter().map(|layer| layer.diff_id).collect::<Vec<_>>())
        };
        let shared: HashSet<Digest> =
            self.list::<ImageRecord>()?.iter().flat_map(|(_, record)| chain_of(record)).collect();
        let mut snapshots = Vec::new();
        for id in chain_of(removed).iter().rev().filter(|id| !shared.contains(id)) {
            snapshots.extend(self.peek::<Chain>(&id.to_string())?.iter().flat_map(Chain::holds));
            self.remove::<Chain>(&id.to_string())?;
        }
        Ok(snapshots)
    }

    /// The image's filesystem. Layers that have not been unpacked before are fetched and unpacked.
    pub fn image_snapshot(&self, image: &StoreImage) -> Result<Snapshot> {
        if image.snapshot.is_some() {
            return self.snapshot(image.snapshot);
        }
        let chain = chain_ids(&image.config.rootfs.diff_ids);
        let (mut done, mut snapshot) = (0, Snapshot::default());
        for (position, id) in chain.iter().enumerate().rev() {
            if let Some(found) = self.get::<Chain>(&id.to_string())? {
                (done, snapshot) = (position + 1, self.snapshot(found.snapshot)?);
                break;
            }
        }
        let missing: Vec<(&Layer, &Digest)> = image.layers.iter().zip(&chain).skip(done).collect();
        for group in missing.chunks(PARALLEL_LAYERS) {
            std::thread::scope(|scope| {
                let reads: Vec<_> =
                    group.iter().map(|(layer, _)| scope.spawn(|| self.spool_layer(layer))).collect();
                for (read, (_, id)) in reads.into_iter().zip(group) {
                    let (spool, archive) =
                        read.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                    snapshot = stack(&snapshot, spool, &archive)?;
                    self.put_later(&id.to_string(), &Chain { snapshot: snapshot.id() })?;
                }
                Ok::<_, StoreError>(())
            })?;
        }
        Ok(snapshot)
    }

    /// `base` with one more layer, whose blob is fetched into the store if it is not there.
    pub fn unpack_layer(&self, base: &Snapshot, layer: &Layer) -> Result<Snapshot> {
        let (spool, archive) = self.spool_layer(layer)?;
        stack(base, spool, &archive)
    }

    fn spool_layer(&self, layer: &Layer) -> Result<(Spool, Archive)> {
        let blob = self.encode_layer(layer, Compression::Uncompressed)?;
        let remote = layer.source.as_deref().filter(|_| !self.has_blob(blob.digest).unwrap_or_default());
        let failed = |source: io::Error| StoreError::Unpack { digest: blob.digest, source };
        let reader = remote.unwrap_or(self as &dyn BlobSource).open(&blob).map_err(failed)?;
        let mut copy = remote.map(|_| self.blob_writer()).transpose()?;
        let input = Copying {
            reader: VerifyingReader::new(reader, blob.digest, Some(blob.size)),
            copy: copy.as_mut(),
        };
        let mut spool = self.spool()?;
        let archive = spool.read_archive(input, Dialect::Layer).map_err(|error| match error {
            StoreError::Image(error) => failed(error.into()),
            other => other,
        })?;
        if archive.plain.diff_id != layer.diff_id {
            let mismatch = overply_image::Error::DigestMismatch {
                expected: layer.diff_id,
                actual: archive.plain.diff_id,
            };
            return Err(failed(mismatch.into()));
        }
        copy.map_or(Ok(()), |copy| copy.commit(blob.digest))?;
        Ok((spool, archive))
    }
}

fn stack(base: &Snapshot, spool: Spool, archive: &Archive) -> Result<Snapshot> {
    let mut tree = base.tree().clone();
    archive.apply(&mut tree, &TreePath::root(), None, &Meta::with_mode(0o755))?;
    spool.into_snapshot(base, &tree)
}

/// Keeps a download while it is being unpacked.
struct Copying<'a, R> {
    reader: R,
    copy: Option<&'a mut BlobWriter>,
}

impl<R: Read> Read for Copying<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        if let Some(copy) = &mut self.copy {
            copy.write_all(&buffer[..count])?;
        }
        Ok(count)
    }
}
