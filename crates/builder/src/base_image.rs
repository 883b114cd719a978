//! An image that FROM or `--from` names. Its layers are fetched only if a step needs its files.

use overply_image::{Digest, Platform, Reference, chain_ids};
use overply_images::{Images, Remote};
use overply_store::{Purpose, Snapshot, SnapshotId, StoreImage};
use parking_lot::Mutex;

use crate::Result;
use crate::services::Services;

pub(crate) struct BaseImage {
    pub image: StoreImage,
    /// As the user knows it.
    name: String,
    /// Where it was found, if in a registry. Once pulled, it stays in the store under that name.
    remote: Option<Remote>,
    unpacked: Mutex<Option<Option<SnapshotId>>>,
    /// Of all the stages that it is the base of.
    pub purpose: Mutex<Purpose>,
}

impl BaseImage {
    pub fn new(image: StoreImage, name: String) -> Self {
        Self { image, name, remote: None, unpacked: Mutex::default(), purpose: Purpose::Reading.into() }
    }

    /// The store's image, unless it has none for `platform` or `pull` is set.
    pub fn find(services: &Services, reference: &Reference, platform: &Platform, pull: bool) -> Result<Self> {
        let name = reference.familiar();
        let images = Images::new(&services.store);
        if !pull && let Some(image) = images.named_for(reference, platform)? {
            return Ok(Self::new(image, name));
        }
        let resolve = || images.resolve(&services.registry, reference, platform);
        let remote = services.reporter.task(&format!("resolve {name}"), resolve)?;
        let base = Self::new(remote.image.clone(), name);
        Ok(Self { remote: Some(remote), ..base })
    }

    pub fn chain_id(&self) -> Option<Digest> {
        chain_ids(&self.image.config.rootfs.diff_ids).pop()
    }

    /// What its name led to, if this build asked a registry.
    pub fn registry_digest(&self) -> Option<Digest> {
        self.remote.as_ref().map(|remote| remote.digest)
    }

    pub fn description(&self) -> String {
        format!("{} ({})", self.name, self.image.id().short())
    }

    /// Whether its files can be had without a download.
    pub fn is_at_hand(&self, services: &Services) -> Result<bool> {
        let is_unpacked = self.unpacked.try_lock().is_some_and(|unpacked| unpacked.is_some());
        Ok(self.remote.is_none() || is_unpacked || services.store.images().get(self.image.id())?.is_some())
    }

    pub fn snapshot(&self, services: &Services) -> Result<Snapshot> {
        let store = &services.store;
        let mut unpacked = self.unpacked.lock();
        if let Some(id) = *unpacked {
            return Ok(store.snapshots().open(id)?);
        }
        if self.image.snapshot.is_some() {
            return Ok(store
                .images()
                .snapshot(&self.image)
                .inspect(|snapshot| *unpacked = Some(snapshot.id()))?);
        }
        let purpose = *self.purpose.lock();
        let verb = if self.remote.is_some() { "pull" } else { "open" };
        let snapshot = services.reporter.task(&format!("{verb} {}", self.name), || match &self.remote {
            Some(remote) => Images::new(store).fetch(remote, purpose),
            None => Ok(store.images().for_purpose(purpose).snapshot(&self.image)?),
        })?;
        *unpacked = Some(snapshot.id());
        Ok(snapshot)
    }
}
