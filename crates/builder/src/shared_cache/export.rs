//! Writing a build's steps to a shared cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use overply_image::{BlobSource, Compression, Descriptor, Digest, MediaTypes, MemoryBlobs, sweep_layout};
use overply_store::{Layer, LayerForm, Shipped, Snapshot, StepLayer};
use overply_tree::Change;

use super::catalogue::{Catalogue, SharedStep};
use super::import::SharedCache;
use super::mounts;
use super::trace::SharedTrace;
use super::watched::Damage;
use crate::key::CacheKey;
use crate::reader::Reader;
use crate::records::{CacheMountRecord, OwnLayers, TraceName, Traces};
use crate::services::Services;
use crate::state::Finished;
use crate::{BuildError, CacheExport, CacheLocation, Result};

impl SharedCache {
    pub fn export(
        &self,
        services: &Services,
        to: &CacheExport,
        finished: &[Finished],
        images: &[OwnLayers],
    ) -> Result<()> {
        let (text, damaged) = (format!("write the cache {}", to.location), self.damage.lock().len());
        let written = services.reporter.task(&text, || {
            let fingerprints =
                finished.iter().filter(|_| !to.all_stages).flat_map(|one| &one.fingerprints.all);
            let (mut steps, images) = (steps(self, services, to, finished, images)?, images.to_vec());
            let bases = self.add_outlines(services, finished, &mut steps, to.compression)?;
            let mounts = if to.mounts { self.mounts(services, to) } else { BTreeMap::new() };
            self.write(
                services,
                to,
                Catalogue { steps, images, mounts, bases, fingerprints: fingerprints.copied().collect() },
            )
        });
        match written {
            // New damage is mended by another attempt.
            Err(error) if to.ignore_error && self.find_damage(services) == damaged => {
                services.reporter.warn(&format!("cannot {text}: {error}"), None);
            }
            written => written?,
        }
        Ok(())
    }

    /// Lets go of the caches that were read, and deletes what nothing names in those that were written.
    pub fn sweep(self, services: &Services, written: &[CacheExport]) {
        drop(self);
        for to in written {
            if let CacheLocation::Directory { path, .. } = &to.location
                && path.is_dir()
                && let Err(error) = sweep_layout(path)
            {
                services
                    .reporter
                    .warn(&format!("the cache {} keeps its old blobs: {error}", to.location), None);
            }
        }
    }

    /// As it was read, or else from the store. One that is lost or damaged is left out.
    fn trace(
        &self,
        services: &Services,
        name: TraceName,
        compression: Compression,
        layer_of: impl FnOnce(Vec<Change>, &Snapshot) -> Result<StepLayer>,
    ) -> Option<SharedTrace> {
        if let Some((_, read)) = self.traces(name.key).into_iter().find(|(by, _)| by.trace == Some(name)) {
            return Some(read.clone());
        }
        let Traces(local) = Traces::of(&services.store, name.key);
        let trace = local.iter().find(|trace| trace.execution.trace == Some(name))?;
        let made = SharedTrace::of(services, trace, compression, layer_of);
        made.inspect_err(|error| tracing::debug!(%error, "a trace is not exported")).ok()
    }

    /// A mount that no step here has used stays as it was read. One that cannot be written does too.
    fn mounts(&self, services: &Services, to: &CacheExport) -> BTreeMap<CacheKey, Vec<Layer>> {
        let (store, mut all) = (&services.store, BTreeMap::new());
        for (&name, mount) in &self.own_mounts {
            let written = || {
                if mount.from.is_some() {
                    return Err(BuildError::Refused("a mount with from= is not shared".into()));
                }
                let key = CacheMountRecord::key(name, 0);
                let Some(record) = store.records().get::<CacheMountRecord>(&key)? else { return Ok(None) };
                let _unused = store.lock(&key)?;
                mounts::layers_of(store, &store.writables().open(record.layer)?, to.compression).map(Some)
            };
            let warn = |error| {
                services.reporter.warn(&format!("cannot export the cache mount {}: {error}", mount.id), None)
            };
            let layers = written()
                .map_err(warn)
                .unwrap_or_default()
                .or_else(|| self.mount(name).map(<[Layer]>::to_vec));
            all.extend(layers.map(|layers| (name, layers)));
        }
        all
    }

    fn write(&self, services: &Services, to: &CacheExport, mut catalogue: Catalogue) -> Result<()> {
        let store = &services.store;
        let mut layers: BTreeMap<Digest, (Descriptor, Digest, Arc<dyn BlobSource>)> = BTreeMap::new();
        let mut filler = None;
        if catalogue.layers().next().is_none() {
            // Some registries refuse a manifest without layers.
            filler =
                Some(store.layers().build(&[], &Snapshot::default(), &Reader::new(services), None, None)?);
        }
        for layer in catalogue.layers().chain(&mut filler) {
            let blob = self.encode(services, layer, to)?;
            let elsewhere =
                layer.source.clone().filter(|_| !store.blobs().has(blob.digest).unwrap_or_default());
            layer.form = LayerForm::Blob(blob.clone().into());
            layers.insert(
                blob.digest,
                (blob, layer.diff_id, elsewhere.unwrap_or_else(|| Arc::new(store.blobs()))),
            );
        }
        let mut documents = MemoryBlobs::default();
        let listed = layers.values().map(|(blob, diff_id, _)| (blob.clone(), *diff_id)).collect();
        let manifest = catalogue.manifest(listed, to.media_types, &mut documents);
        let entry = documents.insert(&manifest.media_type, manifest.to_bytes());
        let mut blobs: Vec<_> = layers.values().map(|(blob, _, source)| (blob, &**source)).collect();
        blobs.push((&manifest.config, &documents));
        match &to.location {
            CacheLocation::Registry { reference, insecure } => {
                let registry = services.registry_for(reference, *insecure);
                registry.push_blobs(reference, &blobs)?;
                registry.push_document(reference, &manifest.to_bytes())?;
            }
            CacheLocation::GitHub(cache) => cache.write(services, &manifest.to_bytes(), &blobs)?,
            // It went out with the image.
            CacheLocation::Inline => {}
            CacheLocation::Directory { path, tag } => {
                blobs.push((&entry, &documents));
                self.author.publish(path, tag, entry.clone(), &blobs)?;
            }
            CacheLocation::Sent(_) => return Err(BuildError::Refused("it can only be read".into())),
        }
        Ok(())
    }

    /// A registry never replaces a blob that it has, so one with wrong bytes is mended under another digest.
    fn encode(&self, services: &Services, layer: &Layer, to: &CacheExport) -> Result<Descriptor> {
        let recoded = services.store.layers().recode(layer, to.compression, to.recoding)?;
        let blob = services.store.layers().encode(&recoded, to.compression)?;
        let is_wrong = self.damage.lock().get(&blob.digest) == Some(&Damage::WrongBytes);
        let other = match (to.compression, to.media_types) {
            _ if !is_wrong || matches!(to.location, CacheLocation::Directory { .. }) => return Ok(blob),
            (Compression::Gzip, MediaTypes::Oci) => Compression::Zstd,
            (Compression::Gzip, MediaTypes::Docker) => Compression::Uncompressed,
            _ => Compression::Gzip,
        };
        Ok(services.store.layers().encode(layer, other)?)
    }
}

fn steps(
    cache: &SharedCache,
    services: &Services,
    to: &CacheExport,
    finished: &[Finished],
    images: &[OwnLayers],
) -> Result<Vec<SharedStep>> {
    let mut steps: BTreeMap<Digest, SharedStep> = BTreeMap::new();
    for (number, one) in finished.iter().enumerate() {
        let mut image = Image { layers: images.get(number).map_or(&[], |own| &own.layers), shipped: None };
        let stages = if to.all_stages { &one.stages } else { std::slice::from_ref(&one.target) };
        for state in stages.iter().map(|stage| &stage.state) {
            for (position, step) in state.steps.iter().enumerate() {
                services.check_cancelled()?;
                let mut shared = match steps.remove(&step.execution.id) {
                    Some(shared) => shared,
                    None => {
                        let in_image = one
                            .target
                            .state
                            .steps
                            .get(position)
                            .is_some_and(|own| own.execution.id == step.execution.id);
                        let place = in_image.then_some(position);
                        let mut layer_of = |changes, after: &_| {
                            image.step_layer(services, changes, after, place, to.compression)
                        };
                        let changes = match &step.shared {
                            Some(cached) => cached.clone(),
                            None => state
                                .changes(position, services)
                                .and_then(|(all, after)| layer_of(all, &after))?,
                        };
                        let name = step.execution.trace.filter(|_| cache.writes_traces);
                        let trace =
                            name.and_then(|name| cache.trace(services, name, to.compression, layer_of));
                        SharedStep { keys: Vec::new(), execution: step.execution.clone(), changes, trace }
                    }
                };
                shared.keys.extend(step.keys.iter().chain(one.fingerprints.keys.get(&step.execution.id)));
                shared.keys.sort();
                shared.keys.dedup();
                steps.insert(step.execution.id, shared);
            }
        }
    }
    Ok(steps.into_values().collect())
}

/// The layers that a build adds to one platform's image. The cache has them too.
struct Image<'a> {
    layers: &'a [Layer],
    shipped: Option<Shipped<'a>>,
}

impl Image<'_> {
    /// A step of the image whose layer was folded, squashed or clamped borrows the bytes that those ship.
    /// `position` is its place in the image, if it has one.
    fn step_layer(
        &mut self,
        services: &Services,
        changes: Vec<Change>,
        after: &Snapshot,
        position: Option<usize>,
        compression: Compression,
    ) -> Result<StepLayer> {
        let (layers, reader) = (services.store.layers(), Reader::new(services));
        let own = position.and_then(|position| self.layers.get(position));
        if position.is_none() || own.is_some_and(|own| own.has_exactly(&changes)) {
            return Ok(layers.build(&changes, after, &reader, None, Some(compression))?.into());
        }
        let shipped = match &mut self.shipped {
            Some(shipped) => shipped,
            unknown => unknown.insert(layers.shipped(self.layers)?),
        };
        Ok(layers.build_borrowing(changes, after, shipped, &reader, compression)?)
    }
}
