//! Finding out whether a cache is why a build failed. Its layers are read by steps, exports and outputs alike.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use overply_image::{BlobReader, BlobSource, Descriptor, Digest, VerifyingReader};
use parking_lot::Mutex;

use crate::services::Services;
use crate::{BuildError, CacheLocation};

/// A cache's blobs, with a note of those that were opened.
pub(super) struct Watched {
    location: CacheLocation,
    source: Arc<dyn BlobSource>,
    opened: Mutex<BTreeMap<Digest, Descriptor>>,
}

impl Watched {
    pub fn new(location: &CacheLocation, source: Arc<dyn BlobSource>) -> Self {
        Self { location: location.clone(), source, opened: Mutex::default() }
    }

    /// Reads again what was opened and did not reach the store.
    pub fn damage(&self, services: &Services) -> Option<BuildError> {
        let opened = std::mem::take(&mut *self.opened.lock());
        let mut suspects = opened
            .into_values()
            .take_while(|_| !services.cancel.is_cancelled())
            .filter(|blob| !services.store.blobs().has(blob.digest).unwrap_or_default());
        suspects.find_map(|blob| {
            let verify = |reader| VerifyingReader::new(reader, blob.digest, Some(blob.size)).finish();
            let source = self.source.open(&blob).and_then(verify).err()?;
            Some(BuildError::DamagedCache { cache: self.location.to_string(), layer: blob.digest, source })
        })
    }
}

impl BlobSource for Watched {
    fn open(&self, descriptor: &Descriptor) -> io::Result<BlobReader> {
        self.opened.lock().insert(descriptor.digest, descriptor.clone());
        self.source.open(descriptor)
    }

    fn parallel_reads(&self) -> usize {
        self.source.parallel_reads()
    }
}
