//! Reading several layers at once into staging files, as they download.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use overply_disk::OrDiskError;
use overply_image::layer::Dialect;
use overply_image::{BlobSource, Compression, VerifyingReader};
use overply_tree::{Meta, Tree, TreePath};

use crate::{Archive, BlobWriter, Layer, Layers, Result, Snapshot, StagingFile, StoreError};

/// A layer that has been read and verified.
pub(crate) struct Staged {
    pub file: StagingFile,
    pub archive: Archive,
}

impl Staged {
    pub fn applied_to(&self, base: &Tree) -> Result<Tree> {
        let mut tree = base.clone();
        self.archive.apply(&mut tree, &TreePath::root(), None, &Meta::with_mode(0o755))?;
        Ok(tree)
    }

    pub fn stack_on(self, base: &Snapshot) -> Result<Snapshot> {
        let (tree, entries) = (self.applied_to(base.tree())?, self.archive.entry_count());
        drop(self.archive);
        self.file.into_snapshot(base, &tree, entries)
    }
}

/// Hands the layers over in their order, whichever arrives first.
pub(crate) struct Incoming {
    results: Receiver<(usize, Result<Staged>)>,
    early: HashMap<usize, Staged>,
    taken: usize,
}

impl Incoming {
    /// Fails as soon as any layer has.
    pub fn take(&mut self) -> Result<Staged> {
        loop {
            if let Some(staged) = self.early.remove(&self.taken) {
                self.taken += 1;
                return Ok(staged);
            }
            let (position, result) =
                self.results.recv().map_err(io::Error::other).or_cannot("read", "a layer")?;
            self.early.insert(position, result?);
        }
    }
}

/// Reads `wanted` on other threads for as long as `work` runs. Blobs that the store lacks are kept in it.
pub(crate) fn with_staged<T>(
    layers: &Layers,
    wanted: &[&Layer],
    work: impl FnOnce(&mut Incoming) -> T,
) -> Result<T> {
    let limit = |layer: &&Layer| layer.source.as_deref().unwrap_or(&layers.blobs).parallel_reads();
    let workers = wanted.iter().map(limit).min().unwrap_or(0).min(wanted.len());
    let (next, abandoned) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    let read = |results: Sender<_>| {
        let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for (position, layer) in positions.map_while(|position| Some((position, wanted.get(position)?))) {
            let result = stage(layers, layer, abandoned);
            let has_failed = result.is_err();
            if results.send((position, result)).is_err() || has_failed {
                break;
            }
        }
    };
    std::thread::scope(|scope| {
        let (sender, results) = mpsc::channel();
        let start = |sender| std::thread::Builder::new().spawn_scoped(scope, || read(sender)).map(drop);
        let started = std::iter::repeat_n(sender, workers).try_for_each(start);
        let outcome = started.map(|()| work(&mut Incoming { results, early: HashMap::new(), taken: 0 }));
        abandoned.store(true, Ordering::Relaxed);
        Ok(outcome.or_cannot("start", "a thread")?)
    })
}

fn stage(layers: &Layers, layer: &Layer, abandoned: &AtomicBool) -> Result<Staged> {
    let blob = layers.encode(layer, Compression::Uncompressed)?;
    let remote = layer.source.as_deref().filter(|_| !layers.blobs.has(blob.digest).unwrap_or_default());
    let failed = |source: io::Error| StoreError::Unpack { digest: blob.digest, source };
    let reader = remote.unwrap_or(&layers.blobs as &dyn BlobSource).open(&blob).map_err(failed)?;
    let mut copy = remote.map(|_| layers.blobs.writer()).transpose()?;
    let reader = VerifyingReader::new(reader, blob.digest, Some(blob.size));
    let input = Copying { reader, copy: copy.as_mut(), abandoned };
    let mut file = StagingFile::new(layers.snapshots.clone())?;
    let archive = Archive::read(&mut file, input, Dialect::Layer).map_err(|error| match error {
        StoreError::Image(error) => failed(error.into()),
        other => other,
    })?;
    if archive.plain.diff_id != layer.diff_id {
        let (expected, actual) = (layer.diff_id, archive.plain.diff_id);
        return Err(failed(overply_image::Error::DigestMismatch { expected, actual }.into()));
    }
    copy.map_or(Ok(()), |copy| copy.commit(blob.digest))?;
    Ok(Staged { file, archive })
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
            return Err(io::Error::other("the layer is no longer wanted"));
        }
        let count = self.reader.read(buffer)?;
        if let Some(copy) = &mut self.copy {
            copy.write_all(&buffer[..count])?;
        }
        Ok(count)
    }
}
