//! Finding out whether a cache is why a build failed. Its layers are read by steps, exports and outputs alike.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use overply_image::{BlobReader, BlobSource, Descriptor, Digest, VerifyingReader};
use parking_lot::Mutex;

use crate::CacheLocation;
use crate::services::Services;

#[derive(PartialEq)]
pub(super) enum Damage {
    Unavailable,
    WrongBytes,
}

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

    /// Reads again what was opened and did not reach the store, and warns of each blob that is damaged.
    pub fn damage(&self, services: &Services) -> Vec<(Digest, Damage)> {
        let opened = std::mem::take(&mut *self.opened.lock());
        let suspects = opened
            .into_values()
            .take_while(|_| !services.cancel.is_cancelled())
            .filter(|blob| !services.store.blobs().has(blob.digest).unwrap_or_default());
        let check = |blob: Descriptor| {
            let verify = |reader| VerifyingReader::new(reader, blob.digest, Some(blob.size)).finish();
            let (damage, error) = match self.source.open(&blob) {
                Ok(reader) => (Damage::WrongBytes, verify(reader).err()?),
                Err(error) => (Damage::Unavailable, error),
            };
            let (layer, cache) = (blob.digest.short(), &self.location);
            let message =
                format!("cannot read layer {layer} of the cache {cache}: {error}; building without it");
            services.reporter.warn(&message, None);
            Some((blob.digest, damage))
        };
        suspects.filter_map(check).collect()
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
