//! The caches that a build reads. Reading them fetches no layer.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use overply_image::{BlobLock, BlobSource, Digest, Layout};
use overply_plan::{CacheMount, Mount, Op, Plan};
use overply_store::{Layer, LayerForm, Snapshot, StepLayer, TreeLayer};
use parking_lot::Mutex;

use super::catalogue::{Catalogue, SharedStep};
use super::directory::{self, Author};
use super::inline;
use super::trace::SharedTrace;
use super::watched::{Damage, Watched};
use crate::key::CacheKey;
use crate::records::{Execution, OwnLayers, StepResult};
use crate::services::Services;
use crate::{BuildError, BuildOptions, CacheLocation, Result};

/// A blob up to this size serves as its own outline.
pub(super) const SMALL_LAYER_BYTES: u64 = 256 << 10;

pub(crate) struct SharedCache {
    pub(super) author: Author,
    since: Option<jiff::Timestamp>,
    steps: HashMap<CacheKey, SharedStep>,
    /// By the key of their traces.
    traced: HashMap<CacheKey, Vec<(Execution, SharedTrace)>>,
    pub(super) writes_traces: bool,
    images: HashMap<CacheKey, OwnLayers>,
    pub fingerprints: HashSet<Digest>,
    mounts: HashMap<CacheKey, Vec<Layer>>,
    bases: HashMap<Digest, Layer>,
    /// The cache mounts of all steps, whether or not they run.
    pub(super) own_mounts: BTreeMap<CacheKey, CacheMount>,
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
        let (steps, images, fingerprints, mounts, bases, sources, damage, locks) = Default::default();
        let mut cache = Self {
            author: Author::new(options, plans, started),
            since: options.cache_since,
            steps,
            traced: HashMap::new(),
            writes_traces: options.reuse_steps,
            images,
            fingerprints,
            mounts,
            bases,
            own_mounts: cache_mounts(plans),
            sources,
            damage,
            locks,
        };
        for location in &options.cache_from {
            let task = services.reporter.start(None, &format!("read the cache {location}"));
            let warn =
                |error| services.reporter.warn(&format!("cannot use the cache {location}: {error}"), None);
            cache.read(services, options, location, &warn).unwrap_or_else(warn);
            task.finish(false, Default::default());
        }
        cache
    }

    fn read(
        &mut self,
        services: &Services,
        options: &BuildOptions,
        location: &CacheLocation,
        warn: &dyn Fn(BuildError),
    ) -> Result<()> {
        match location {
            CacheLocation::Registry { reference, insecure } => {
                let found = services.registry_for(reference, *insecure).fetch(reference)?;
                let mut catalogue = match Catalogue::read(&found.bytes, &*found.source) {
                    Err(BuildError::Refused(_)) => inline::read(options, &found)?,
                    read => read?,
                };
                services.registry.note_origin(reference, &catalogue.blobs());
                self.add(catalogue, location, found.source);
            }
            CacheLocation::GitHub(cache) => {
                let (catalogues, source) = cache.read(services)?;
                catalogues.into_iter().for_each(|catalogue| self.add(catalogue, location, source.clone()));
            }
            CacheLocation::Inline => return Err(BuildError::Refused("name the image that has it".into())),
            CacheLocation::Sent(layout) => {
                self.add(directory::read(&layout.entry, &*layout.blobs)?, location, layout.blobs.clone());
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
        catalogue.steps.retain(|step| self.is_recent(&step.execution));
        for mut step in catalogue.steps {
            if let Some((name, trace)) = step.execution.trace.zip(step.trace.take()) {
                self.traced.entry(name.key).or_default().push((step.execution.clone(), trace));
            }
            for key in &step.keys {
                self.steps.entry(*key).or_insert_with(|| step.clone());
            }
        }
        for image in catalogue.images {
            for image in
                std::iter::successors(Some(image), OwnLayers::shorter).take(OwnLayers::MAX_PREFIXES + 1)
            {
                self.images.entry(image.key).or_insert(image);
            }
        }
        self.bases.extend(catalogue.bases);
        for (name, layers) in catalogue.mounts {
            self.mounts.entry(name).or_insert(layers);
        }
        self.fingerprints.extend(catalogue.fingerprints);
    }

    /// Checks the layers that the build has tried to read, and counts all that are known to be damaged.
    pub fn find_damage(&self, services: &Services) -> usize {
        let mut damage = self.damage.lock();
        damage.extend(self.sources.iter().flat_map(|source| source.damage(services)));
        damage.len()
    }

    /// Whether this build may use it, from whichever cache.
    pub fn is_recent(&self, execution: &Execution) -> bool {
        // A replay is as old as the run that it repeats.
        let finished = execution.trace.map_or(execution.finished, |trace| trace.finished);
        self.since.is_none_or(|since| finished >= since.as_millisecond())
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn step(&self, key: &CacheKey) -> Option<&SharedStep> {
        let is_sound = |step: &&SharedStep| {
            step.changes.lenders.iter().chain([&step.changes.layer]).all(|layer| self.is_sound(layer))
        };
        self.steps.get(key).filter(is_sound)
    }

    /// Each with an execution that names it.
    pub fn traces(&self, key: CacheKey) -> Vec<(&Execution, &SharedTrace)> {
        let is_sound = |SharedTrace { observations, changes, .. }: &SharedTrace| {
            changes.lenders.iter().chain([observations, &changes.layer]).all(|layer| self.is_sound(layer))
        };
        let all = self.traced.get(&key).into_iter().flatten();
        all.filter(|(_, trace)| is_sound(trace)).map(|(execution, trace)| (execution, trace)).collect()
    }

    pub fn own_layers(&self, key: &CacheKey) -> Option<&OwnLayers> {
        self.images.get(key).filter(|image| image.layers.iter().all(|layer| self.is_sound(layer)))
    }

    pub fn base_outline(&self, chain: Digest) -> Option<&Layer> {
        self.bases.get(&chain).filter(|outline| self.is_sound(outline))
    }

    /// What gives the tree of a step that came from here, if that is only a small download.
    pub fn tree_layer(&self, step: &StepResult) -> Option<TreeLayer<'_>> {
        let same = |key| self.step(key).filter(|found| found.execution.id == step.execution.id);
        let StepLayer { layer, lenders, outline } = &step.keys.iter().find_map(same)?.changes;
        match outline.as_ref().filter(|outline| self.is_sound(outline)) {
            Some(outline) => Some(TreeLayer::Outline(outline)),
            None => {
                (lenders.is_empty() && layer.size() <= SMALL_LAYER_BYTES).then_some(TreeLayer::Whole(layer))
            }
        }
    }

    pub(super) fn mount(&self, name: CacheKey) -> Option<&[Layer]> {
        self.mounts
            .get(&name)
            .filter(|layers| layers.iter().all(|layer| self.is_sound(layer)))
            .map(Vec::as_slice)
    }

    /// The files of a cache mount, with their layers. A step can do without them, so a failure is a warning.
    pub fn unpack_mount(
        &self,
        services: &Services,
        name: CacheKey,
        id: &str,
    ) -> Option<(Snapshot, &[Layer])> {
        let (layers, text) = (self.mount(name)?, format!("restore the cache mount {id}"));
        let unpacked = services.reporter.task(&text, || services.store.unpacker().filesystem(layers, None));
        let warn = |error| services.reporter.warn(&format!("cannot {text}: {error}"), None);
        Some((unpacked.map_err(warn).ok()?, layers))
    }

    pub(super) fn is_sound(&self, layer: &Layer) -> bool {
        !matches!(&layer.form, LayerForm::Blob(blob) if self.damage.lock().contains_key(&blob.digest))
    }
}

fn cache_mounts(plans: &[Plan]) -> BTreeMap<CacheKey, CacheMount> {
    let mut found = BTreeMap::new();
    for step in plans.iter().flat_map(|plan| &plan.stages).flat_map(|stage| &stage.steps) {
        let Op::Run(run) = &step.op else { continue };
        for mount in &run.mounts {
            if let Mount::Cache(cache) = mount {
                found.insert(CacheKey::cache_mount(cache, None), cache.clone());
            }
        }
    }
    found
}
