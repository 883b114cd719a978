//! An image that FROM or `--from` names. Its layers are fetched only if a step needs its files.

use overply_image::{Digest, Platform, Reference, chain_ids};
use overply_store::{Snapshot, SnapshotId, StoreImage};
use parking_lot::Mutex;

use crate::Result;
use crate::services::Services;

pub(crate) struct BaseImage {
    pub image: StoreImage,
    /// As the user knows it.
    name: String,
    /// Where it was found, if in a registry. Once pulled, it stays in the store under that name.
    pulled_from: Option<(Reference, Digest)>,
    unpacked: Mutex<Option<Option<SnapshotId>>>,
}

impl BaseImage {
    pub fn new(image: StoreImage, name: String) -> Self {
        Self { image, name, pulled_from: None, unpacked: Mutex::default() }
    }

    /// The store's image, unless it has none for `platform` or `pull` is set.
    pub fn find(services: &Services, reference: &Reference, platform: &Platform, pull: bool) -> Result<Self> {
        let name = reference.familiar();
        if !pull && let Some(image) = StoreImage::select(services.store.images().named(reference)?, platform)
        {
            return Ok(Self::new(image, name));
        }
        let resolve = || services.registry.resolve(reference, platform);
        let resolved = services.reporter.task(&format!("resolve {name}"), resolve)?;
        // Its steps may all be cached, and then nothing else would move the name.
        if let Some(known) = services.store.images().get(resolved.image.id())? {
            services.store.images().add_pulled(&known, reference, resolved.digest)?;
        }
        Ok(Self {
            pulled_from: Some((reference.clone(), resolved.digest)),
            ..Self::new(StoreImage::from(&resolved.image), name)
        })
    }

    pub fn chain_id(&self) -> Option<Digest> {
        chain_ids(&self.image.config.rootfs.diff_ids).pop()
    }

    pub fn description(&self) -> String {
        format!("{} ({})", self.name, self.image.id().short())
    }

    pub fn snapshot(&self, services: &Services) -> Result<Snapshot> {
        let store = &services.store;
        let mut unpacked = self.unpacked.lock();
        if let Some(id) = unpacked.or(self.image.snapshot.map(Some)) {
            return Ok(store.snapshots().open(id)?);
        }
        let verb = if self.pulled_from.is_some() { "pull" } else { "open" };
        let snapshot = services
            .reporter
            .task(&format!("{verb} {}", self.name), || store.images().snapshot(&self.image))?;
        *unpacked = Some(snapshot.id());
        if let Some((reference, digest)) = &self.pulled_from {
            let image = StoreImage { snapshot: snapshot.id(), ..self.image.clone() };
            store.images().add_pulled(&image, reference, *digest)?;
        }
        Ok(snapshot)
    }
}
