//! An image that FROM or `--from` names. Its layers are fetched only if a step needs its files.

use std::time::Duration;

use overply_image::{Digest, Platform, Reference, chain_ids};
use overply_images::{Images, Remote};
use overply_store::{Held, Layer, Purpose, Record, Snapshot, SnapshotId, StoreImage};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::services::Services;

/// How often a build looks whether another has finished pulling.
const PULL_CHECK: Duration = Duration::from_millis(10);

/// The layers of an image that was pulled for a server's client, by its ID. They are cache, and so within
/// the cache's limit.
#[derive(Serialize, Deserialize)]
struct PulledLayers(Vec<Layer>);

impl Record for PulledLayers {
    const KIND: &'static str = "pulled-layers";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        self.0.iter().flat_map(Layer::holds).collect()
    }
}

pub(crate) struct BaseImage {
    pub image: StoreImage,
    /// As the user knows it.
    name: String,
    /// Where it was found, if in a registry. Unless a caller asked, a pull leaves it in the store by that name.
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
        // This counts as a use, even if every step is cached.
        base.is_in_cache(services)?;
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
        let is_stored =
            || Ok::<_, crate::BuildError>(services.store.images().get(self.image.id())?.is_some());
        Ok(self.remote.is_none() || is_unpacked || is_stored()? || self.is_in_cache(services)?)
    }

    fn is_in_cache(&self, services: &Services) -> Result<bool> {
        Ok(services.store.records().get::<PulledLayers>(&self.image.id().to_string())?.is_some())
    }

    /// Of the builds that need it at once, one downloads it.
    fn pull_into_cache(&self, services: &Services, purpose: Purpose) -> Result<Snapshot> {
        let (store, key) = (&services.store, self.image.id().to_string());
        let unpack = || store.images().for_purpose(purpose).snapshot(&self.image);
        if self.is_in_cache(services)? {
            return Ok(unpack()?);
        }
        let pulling = loop {
            services.check_cancelled()?;
            match store.try_lock(&format!("pull {key}"))? {
                Some(lock) => break lock,
                None => std::thread::sleep(PULL_CHECK),
            }
        };
        let snapshot = unpack()?;
        self.image.layers.iter().try_for_each(|layer| store.layers().fetch(layer))?;
        store.records().put_later(&key, &PulledLayers(self.image.layers.clone()))?;
        store.records().publish_then_release(pulling);
        Ok(snapshot)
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
            Some(_) if services.caller.is_some() => self.pull_into_cache(services, purpose),
            Some(remote) => Ok(Images::new(store).fetch(remote, purpose)?),
            None => Ok(store.images().for_purpose(purpose).snapshot(&self.image)?),
        })?;
        *unpacked = Some(snapshot.id());
        Ok(snapshot)
    }
}
