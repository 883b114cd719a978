//! From an image's layers to a snapshot.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;

use overply_disk::OrDiskError;
use overply_image::layer::Dialect;
use overply_image::{BlobSource, Compression, Digest, VerifyingReader, chain_ids};
use overply_tree::{Meta, Tree, TreePath};
use serde::{Deserialize, Serialize};

use crate::borrow::redeem;
use crate::exported::as_exported;
use crate::{
    Archive, BlobWriter, Edits, Held, Layer, LayerForm, Layers, Record, Result, Snapshot, SnapshotId,
    StagingFile, StepLayer, StoreError,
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

pub struct Unpacker {
    pub(crate) layers: Layers,
}

impl Unpacker {
    /// Has `edits` drop the snapshot with this chain ID from the cache, and gives it.
    pub(crate) fn forget(&self, chain: Digest, edits: &mut Edits) -> Result<Vec<Held>> {
        edits.remove::<Chain>(&chain.to_string());
        Ok(self.layers.records.peek::<Chain>(&chain.to_string())?.iter().flat_map(Chain::holds).collect())
    }

    /// The filesystem of an image with `layers`. `at_hand` is the snapshot that was unpacked from them or, if
    /// the last ones were built here, the one that their steps left.
    pub fn filesystem(&self, layers: &[Layer], at_hand: Option<SnapshotId>) -> Result<Snapshot> {
        let (Some(_), Some(last), Some(chain)) = (at_hand, layers.last(), chain_of(layers).pop()) else {
            return self.unpack_all(layers);
        };
        let Layers { records, snapshots, .. } = &self.layers;
        if matches!(last.form, LayerForm::Blob(_)) {
            return snapshots.open(at_hand);
        }
        if let Some(known) = records.get::<Chain>(&chain.to_string())? {
            return snapshots.open(known.snapshot);
        }
        let Some(exported) = as_exported(&self.layers, layers, snapshots.open(at_hand)?)? else {
            return self.unpack_all(layers);
        };
        records.put_later(&chain.to_string(), &Chain { snapshot: exported.id() })?;
        Ok(exported)
    }

    /// Those that have not been unpacked before are fetched and unpacked.
    fn unpack_all(&self, layers: &[Layer]) -> Result<Snapshot> {
        let chain = chain_of(layers);
        let (mut done, mut snapshot) = (0, Snapshot::default());
        for (position, id) in chain.iter().enumerate().rev() {
            if let Some(found) = self.layers.records.get::<Chain>(&id.to_string())? {
                (done, snapshot) = (position + 1, self.layers.snapshots.open(found.snapshot)?);
                break;
            }
        }
        let missing = &layers[done..];
        let mut ids = chain.iter().skip(done);
        self.stage_all(missing, |staging, archive| {
            snapshot = stack(&snapshot, staging, archive)?;
            let record = Chain { snapshot: snapshot.id() };
            ids.next().map_or(Ok(()), |id| self.layers.records.put_later(&id.to_string(), &record))
        })?;
        Ok(snapshot)
    }

    /// Reads several layers at once, and hands them over in order. The first failure stops the others.
    fn stage_all(
        &self,
        layers: &[Layer],
        mut take: impl FnMut(StagingFile, &Archive) -> Result<()>,
    ) -> Result<()> {
        let limit = |layer: &Layer| layer.source.as_deref().unwrap_or(&self.layers.blobs).parallel_reads();
        let workers = layers.iter().map(limit).min().unwrap_or(0).min(layers.len());
        let (next, abandoned) = (&AtomicUsize::new(0), &AtomicBool::new(false));
        let work = |results: mpsc::Sender<_>| {
            let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for (position, layer) in positions.map_while(|position| Some((position, layers.get(position)?))) {
                let result = self.stage(layer, abandoned);
                let has_failed = result.is_err();
                if results.send((position, result)).is_err() || has_failed {
                    break;
                }
            }
        };
        std::thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            for sender in std::iter::repeat_n(sender, workers) {
                let started = std::thread::Builder::new().spawn_scoped(scope, || work(sender));
                started
                    .inspect_err(|_| abandoned.store(true, Ordering::Relaxed))
                    .or_cannot("start", "a thread")?;
            }
            let (mut early, mut wanted) = (HashMap::new(), 0);
            let outcome = results.into_iter().try_for_each(|(position, result)| {
                early.insert(position, result?);
                while let Some((staging, archive)) = early.remove(&wanted) {
                    take(staging, &archive)?;
                    wanted += 1;
                }
                Ok(())
            });
            abandoned.store(true, Ordering::Relaxed);
            outcome
        })
    }

    /// `base` after one more step. Blobs are fetched into the store if they are not there.
    pub fn unpack(&self, base: &Snapshot, step: &StepLayer) -> Result<Snapshot> {
        let (staging, mut archive) = self.stage(&step.layer, &AtomicBool::new(false))?;
        if step.lenders.is_empty() {
            return stack(base, staging, &archive);
        }
        let (mut staged, mut lenders) = (Vec::new(), Vec::new());
        self.stage_all(&step.lenders, |staging, archive| {
            staged.push(staging);
            applied(&Tree::default(), archive).map(|tree| lenders.push(tree))
        })?;
        step.lenders.iter().try_for_each(|lender| self.layers.adopt(lender))?;
        archive.entries_mut().try_for_each(|(path, entry)| redeem(path, entry, &lenders))?;
        // With their ids, folding need not read the files to know them again.
        let snapshots = &self.layers.snapshots;
        Ok(snapshots.write(base, &applied(base.tree(), &archive)?, &*snapshots.content()?, true)?.snapshot)
    }

    fn stage(&self, layer: &Layer, abandoned: &AtomicBool) -> Result<(StagingFile, Archive)> {
        let blob = self.layers.encode(layer, Compression::Uncompressed)?;
        let remote =
            layer.source.as_deref().filter(|_| !self.layers.blobs.has(blob.digest).unwrap_or_default());
        let failed = |source: io::Error| StoreError::Unpack { digest: blob.digest, source };
        let reader = remote.unwrap_or(&self.layers.blobs as &dyn BlobSource).open(&blob).map_err(failed)?;
        let mut copy = remote.map(|_| self.layers.blobs.writer()).transpose()?;
        let input = Copying {
            reader: VerifyingReader::new(reader, blob.digest, Some(blob.size)),
            copy: copy.as_mut(),
            abandoned,
        };
        let mut staging = StagingFile::new(self.layers.snapshots.clone())?;
        let archive = Archive::read(&mut staging, input, Dialect::Layer).map_err(|error| match error {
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
        Ok((staging, archive))
    }
}

pub(crate) fn chain_of(layers: &[Layer]) -> Vec<Digest> {
    chain_ids(&Vec::from_iter(layers.iter().map(|layer| layer.diff_id)))
}

fn stack(base: &Snapshot, staging: StagingFile, archive: &Archive) -> Result<Snapshot> {
    staging.into_snapshot(base, &applied(base.tree(), archive)?)
}

fn applied(base: &Tree, archive: &Archive) -> Result<Tree> {
    let mut tree = base.clone();
    archive.apply(&mut tree, &TreePath::root(), None, &Meta::with_mode(0o755))?;
    Ok(tree)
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
