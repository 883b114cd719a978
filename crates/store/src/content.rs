//! Reading the indexes and the file contents of snapshots.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use overply_sys::mapping::{Mmap, map_immutable, release_pages};
use overply_tree::{
    ContentReader, FileData, IndexBytes, IndexSource, LayerId, Location, OpenContent, Placement,
};
use parking_lot::Mutex;

/// The one file that holds all data of a packed snapshot.
pub(crate) const PACK: &str = overply_unionfs::DATA_FILE;
pub(crate) const INDEX: &str = "index";
/// A pass over a large tree keeps only the pages of this many directories mapped.
const RESIDENT_READS: usize = 2048;

pub(crate) struct OpenLayers {
    snapshots: PathBuf,
    indexes: Mutex<HashMap<LayerId, Arc<Mmap>>>,
    index_reads: AtomicUsize,
    directories: Mutex<HashMap<LayerId, Arc<OwnedFd>>>,
    packs: Mutex<HashMap<LayerId, Arc<File>>>,
}

impl OpenLayers {
    pub fn new(snapshots: PathBuf) -> Self {
        let (indexes, index_reads, directories, packs) = Default::default();
        Self { snapshots, indexes, index_reads, directories, packs }
    }

    /// Lets go of a layer's files, so that removing them frees their space.
    pub fn close(&self, layer: LayerId) {
        self.directories.lock().remove(&layer);
        self.packs.lock().remove(&layer);
    }

    fn open(&self, location: &Location) -> io::Result<Arc<File>> {
        let open = || {
            let directory = cached(&self.directories, location.layer, || {
                let path = self.snapshots.join(location.layer.to_string()).join("fs");
                Ok(Arc::new(OwnedFd::from(File::open(path)?)))
            })?;
            overply_disk::open_file_beneath(&directory, location.path.as_path()).map(Arc::new)
        };
        if location.path.as_bytes() == PACK.as_bytes() {
            cached(&self.packs, location.layer, open)
        } else {
            open()
        }
    }

    fn read(&self, location: &Location, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let read = self.open(location).and_then(|file| file.read_exact_at(buffer, location.offset + offset));
        read.map_err(|error| named(location, &error))
    }
}

fn named(location: &Location, error: &io::Error) -> io::Error {
    io::Error::new(
        error.kind(),
        format!("cannot read {} of snapshot {}: {error}", location.path, location.layer),
    )
}

fn cached<T: Clone>(
    cache: &Mutex<HashMap<LayerId, T>>,
    layer: LayerId,
    open: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let mut cache = cache.lock();
    if let Some(value) = cache.get(&layer) {
        return Ok(value.clone());
    }
    Ok(cache.entry(layer).or_insert(open()?).clone())
}

impl IndexSource for OpenLayers {
    fn index(&self, layer: LayerId) -> io::Result<IndexBytes> {
        if self.index_reads.fetch_add(1, Ordering::Relaxed) % RESIDENT_READS == RESIDENT_READS - 1 {
            self.indexes.lock().values().try_for_each(|index| release_pages(index))?;
        }
        Ok(cached(&self.indexes, layer, || {
            let file = File::open(self.snapshots.join(layer.to_string()).join(INDEX))?;
            Ok(Arc::new(map_immutable(&file)?))
        })?)
    }
}

impl ContentReader for OpenLayers {
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match &file.placement {
            _ if buffer.is_empty() => Ok(()),
            Placement::Whole(location) => self.read(location, offset, buffer),
            Placement::Extents(extents) => {
                buffer.fill(0);
                let end = offset + buffer.len() as u64;
                let first = extents.partition_point(|extent| extent.start + extent.length <= offset);
                for extent in extents[first..].iter().take_while(|extent| extent.start < end) {
                    let (from, to) = (extent.start.max(offset), (extent.start + extent.length).min(end));
                    let part = &mut buffer[(from - offset) as usize..(to - offset) as usize];
                    self.read(&extent.location, from - extent.start, part)?;
                }
                Ok(())
            }
            Placement::Host { path, .. } => Err(io::Error::other(format!("{path} is not in the store"))),
        }
    }

    fn data_ranges(&self, file: &FileData) -> Option<Vec<Range<u64>>> {
        Some(overply_disk::data_ranges(self, file))
    }

    fn open_whole(&self, file: &FileData) -> io::Result<Option<OpenContent>> {
        let Placement::Whole(location) = &file.placement else { return Ok(None) };
        Ok(Some((self.open(location).map_err(|error| named(location, &error))?, location.offset)))
    }
}
