//! The caches that a build reads. Reading them fetches no layer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use overply_image::{BlobLock, BlobSource, Digest, Layout};
use overply_plan::Plan;
use overply_store::{Layer, LayerForm};
use parking_lot::Mutex;

use super::catalogue::{Catalogue, SharedStep};
use super::directory::{self, Author};
use super::watched::{Damage, Watched};
use crate::key::CacheKey;
use crate::records::OwnLayers;
use crate::services::Services;
use crate::{BuildError, BuildOptions, CacheLocation, Result};

pub(crate) struct SharedCache {
    pub(super) author: Author,
    steps: HashMap<CacheKey, SharedStep>,
    images: HashMap<CacheKey, OwnLayers>,
    pub fingerprints: HashSet<Digest>,
    sources: Vec<Arc<Watched>>,
    /// By blob. An entry with such a layer is a miss.
    pub(super) damage: Mutex<HashMap<Digest, Damage>>,
    /// Keep other builds from deleting the blobs that this one may still read.
    locks: Vec<BlobLock>,
}

impl SharedCache {
    /// Where two have the same step, the earlier wins. One that cannot be read is only a warning.
    pub fn import(
        services: &Services,
        options: &BuildOptions,
        plans: &[Plan],
        started: jiff::Timestamp,
    ) -> Self {
        let (steps, images, fingerprints, sources, damage, locks) = Default::default();
        let mut cache = Self {
            author: Author::new(options, plans, started),
            steps,
            images,
            fingerprints,
            sources,
            damage,
            locks,
        };
        for location in &options.cache_from {
            let task = services.reporter.start(None, &format!("read the cache {location}"));
            let warn =
                |error| services.reporter.warn(&format!("cannot use the cache {location}: {error}"), None);
            cache.read(services, location, &warn).unwrap_or_else(warn);
            task.finish(false, Default::default());
        }
        cache
    }

    fn read(
        &mut self,
        services: &Services,
        location: &CacheLocation,
        warn: &dyn Fn(BuildError),
    ) -> Result<()> {
        match location {
            CacheLocation::Registry(reference) => {
                let found = services.registry.fetch(reference)?;
                let (catalogue, blobs) = Catalogue::read(&found.bytes, &*found.source)?;
                services.registry.note_origin(reference, &blobs);
                self.add(catalogue, location, found.source);
            }
            CacheLocation::Directory { path, tag } => {
                self.locks.push(BlobLock::share(path)?);
                let layout = Layout::open_directory(path)?;
                let entries = self.author.entries(layout.index(), tag);
                if entries.is_empty() {
                    return Err(BuildError::Refused(format!("it has no tag {tag:?}")));
                }
                for entry in entries {
                    match directory::read(entry, &*layout.source()) {
                        Ok(catalogue) => self.add(catalogue, location, layout.source()),
                        Err(error) => warn(error),
                    }
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, mut catalogue: Catalogue, location: &CacheLocation, source: Arc<dyn BlobSource>) {
        let source = Arc::new(Watched::new(location, source));
        catalogue.layers().for_each(|layer| layer.source = Some(source.clone()));
        self.sources.push(source);
        for step in catalogue.steps {
            for key in &step.keys {
                self.steps.entry(*key).or_insert_with(|| step.clone());
            }
        }
        for image in catalogue.images {
            self.images.entry(image.key).or_insert(image);
        }
        self.fingerprints.extend(catalogue.fingerprints);
    }

    /// Checks the layers that the build has tried to read, and counts all that are known to be damaged.
    pub fn find_damage(&self, services: &Services) -> usize {
        let mut damage = self.damage.lock();
        damage.extend(self.sources.iter().flat_map(|source| source.damage(services)));
        damage.len()
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn step(&self, key: &CacheKey) -> Option<&SharedStep> {
        self.steps.get(key).filter(|step| self.is_sound(&step.layer))
    }

    pub fn own_layers(&self, key: &CacheKey) -> Option<&OwnLayers> {
        self.images.get(key).filter(|image| image.layers.iter().all(|layer| self.is_sound(layer)))
    }

    fn is_sound(&self, layer: &Layer) -> bool {
        !matches!(&layer.form, LayerForm::Blob(blob) if self.damage.lock().contains_key(&blob.digest))
    }
}
