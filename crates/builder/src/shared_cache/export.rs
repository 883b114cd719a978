//! Writing a build's steps to a shared cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use overply_image::{BlobSource, Compression, Descriptor, Digest, MediaTypes, MemoryBlobs, sweep_layout};
use overply_store::{Layer, LayerForm, Snapshot};

use super::catalogue::{Catalogue, SharedStep};
use super::import::SharedCache;
use super::watched::Damage;
use crate::reader::Reader;
use crate::records::OwnLayers;
use crate::services::Services;
use crate::state::Finished;
use crate::{CacheExport, CacheLocation, Result};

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
            let (steps, images) = (steps(services, to, finished)?, images.to_vec());
            self.write(
                services,
                to,
                Catalogue { steps, images, fingerprints: fingerprints.copied().collect() },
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
            CacheLocation::Registry(reference) => {
                services.registry.push_blobs(reference, &blobs)?;
                services.registry.push_document(reference, &manifest.to_bytes())?;
            }
            CacheLocation::Directory { path, tag } => {
                blobs.push((&entry, &documents));
                self.author.publish(path, tag, entry.clone(), &blobs)?;
            }
        }
        Ok(())
    }

    /// A registry never replaces a blob that it has, so one with wrong bytes is mended under another digest.
    fn encode(&self, services: &Services, layer: &Layer, to: &CacheExport) -> Result<Descriptor> {
        let blob = services.store.layers().encode(layer, to.compression)?;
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

fn steps(services: &Services, to: &CacheExport, finished: &[Finished]) -> Result<Vec<SharedStep>> {
    let mut steps: BTreeMap<Digest, SharedStep> = BTreeMap::new();
    for one in finished {
        let stages = if to.all_stages { &one.stages } else { std::slice::from_ref(&one.target) };
        for state in stages.iter().map(|stage| &stage.state) {
            for (position, step) in state.steps.iter().enumerate() {
                services.check_cancelled()?;
                let mut shared = match steps.remove(&step.execution.id) {
                    Some(shared) => shared,
                    None => {
                        let layer = state.layer(position, to.compression, services)?;
                        SharedStep { keys: Vec::new(), execution: step.execution.clone(), layer }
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
