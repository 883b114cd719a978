//! From an image's layers to a snapshot.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;

use overply_image::layer::Dialect;
use overply_image::{BlobSource, Compression, Digest, Image, VerifyingReader, chain_ids};
use overply_tree::{Meta, TreePath};
use serde::{Deserialize, Serialize};

use crate::{
    Archive, BlobWriter, Held, ImageRecord, Layer, Record, Result, Snapshot, SnapshotId, Spool, Store,
    StoreError, StoreImage,
};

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
        let missing = image.layers.get(done..).unwrap_or_default();
        let mut ids = chain.iter().skip(done);
        self.spool_layers(missing, |spool, archive| {
            snapshot = stack(&snapshot, spool, archive)?;
            let record = Chain { snapshot: snapshot.id() };
            ids.next().map_or(Ok(()), |id| self.put_later(&id.to_string(), &record))
        })?;
        Ok(snapshot)
    }

    /// Reads several layers at once, and hands them over in order. The first failure stops the others.
    fn spool_layers(
        &self,
        layers: &[Layer],
        mut take: impl FnMut(Spool, &Archive) -> Result<()>,
    ) -> Result<()> {
        let limit = |layer: &Layer| layer.source.as_deref().unwrap_or(self).parallel_reads();
        let workers = layers.iter().map(limit).min().unwrap_or(0).min(layers.len());
        let (next, abandoned) = (&AtomicUsize::new(0), &AtomicBool::new(false));
        let work = |results: mpsc::Sender<_>| {
            let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for (position, layer) in positions.map_while(|position| Some((position, layers.get(position)?))) {
                let result = self.spool_layer(layer, abandoned);
                let has_failed = result.is_err();
                if results.send((position, result)).is_err() || has_failed {
                    break;
                }
            }
        };
        std::thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            std::iter::repeat_n(sender, workers).for_each(|sender| drop(scope.spawn(|| work(sender))));
            let (mut early, mut wanted) = (HashMap::new(), 0);
            let outcome = results.into_iter().try_for_each(|(position, result)| {
                early.insert(position, result?);
                while let Some((spool, archive)) = early.remove(&wanted) {
                    take(spool, &archive)?;
                    wanted += 1;
                }
                Ok(())
            });
            abandoned.store(true, Ordering::Relaxed);
            outcome
        })
    }

    /// `base` with one more layer, whose blob is fetched into the store if it is not there.
    pub fn unpack_layer(&self, base: &Snapshot, layer: &Layer) -> Result<Snapshot> {
        let (spool, archive) = self.spool_layer(layer, &AtomicBool::new(false))?;
        stack(base, spool, &archive)
    }

    fn spool_layer(&self, layer: &Layer, abandoned: &AtomicBool) -> Result<(Spool, Archive)> {
        let blob = self.encode_layer(layer, Compression::Uncompressed)?;
        let remote = layer.source.as_deref().filter(|_| !self.has_blob(blob.digest).unwrap_or_default());
        let failed = |source: io::Error| StoreError::Unpack { digest: blob.digest, source };
        let reader = remote.unwrap_or(self as &dyn BlobSource).open(&blob).map_err(failed)?;
        let mut copy = remote.map(|_| self.blob_writer()).transpose()?;
        let input = Copying {
            reader: VerifyingReader::new(reader, blob.digest, Some(blob.size)),
            copy: copy.as_mut(),
            abandoned,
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
    abandoned: &'a AtomicBool,
}

impl<R: Read> Read for Copying<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.abandoned.load(Ordering::Relaxed) {
            return Err(io::Error::other("another layer has failed"));
        }
        let count = self.reader.read(buffer)?;
        if let Some(copy) = &mut self.copy {
            copy.write_all(&buffer[..count])?;
        }
        Ok(count)
    }
}
