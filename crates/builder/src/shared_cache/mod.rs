//! The step cache as an OCI artifact, in a registry or a directory.
//!
//! Its manifest lists the layer of every step, and those of the finished image. Its configuration is a
//! [`Catalogue`]. Reading it fetches no layer.

mod watched;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use overply_image::{
    BlobSource, Compression, Descriptor, Digest, Layout, LayoutWriter, Manifest, MemoryBlobs, annotation,
    limits, media_type, read_document,
};
use overply_store::{Layer, LayerForm};
use serde::{Deserialize, Serialize};

use self::watched::Watched;
use crate::key::CacheKey;
use crate::records::{Execution, OwnLayers};
use crate::services::Services;
use crate::state::Finished;
use crate::{BuildError, CacheExport, CacheLocation, Result};

const CATALOGUE_TYPE: &str = "application/vnd.overply.cache.v1+json";

#[derive(Serialize, Deserialize)]
struct Catalogue {
    steps: Vec<SharedStep>,
    images: Vec<OwnLayers>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SharedStep {
    keys: Vec<CacheKey>,
    pub execution: Execution,
    pub layer: Layer,
}

#[derive(Default)]
pub(crate) struct SharedCache {
    steps: HashMap<CacheKey, SharedStep>,
    images: HashMap<CacheKey, OwnLayers>,
    sources: Vec<Arc<Watched>>,
}

impl SharedCache {
    /// Where two have the same step, the earlier wins. One that cannot be read is only a warning.
    pub fn import(services: &Services, locations: &[CacheLocation]) -> Self {
        let mut cache = Self::default();
        for location in locations {
            let read = || {
                let warn = |error| {
                    services.reporter.warn(&format!("cannot use the cache {location}: {error}"), None)
                };
                Ok::<_, BuildError>(read(services, location).map_err(warn).ok())
            };
            let found = services.reporter.task(&format!("read the cache {location}"), read);
            let Ok(Some((catalogue, source))) = found else { continue };
            cache.sources.push(source);
            for step in catalogue.steps {
                for key in &step.keys {
                    cache.steps.entry(*key).or_insert_with(|| step.clone());
                }
            }
            for image in catalogue.images {
                cache.images.entry(image.key).or_insert(image);
            }
        }
        cache
    }

    /// After a failure: what is wrong with a layer that the build tried to read, if anything is.
    pub fn damage(&self, services: &Services) -> Option<BuildError> {
        self.sources.iter().find_map(|source| source.damage(services))
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn step(&self, key: &CacheKey) -> Option<&SharedStep> {
        self.steps.get(key)
    }

    pub fn own_layers(&self, key: &CacheKey) -> Option<&OwnLayers> {
        self.images.get(key)
    }
}

impl Catalogue {
    fn layers(&mut self) -> impl Iterator<Item = &mut Layer> {
        let of_images = self.images.iter_mut().flat_map(|image| &mut image.layers);
        self.steps.iter_mut().map(|step| &mut step.layer).chain(of_images)
    }
}

fn read(services: &Services, location: &CacheLocation) -> Result<(Catalogue, Arc<Watched>)> {
    let foreign = || BuildError::Refused("it is not a cache that Overply wrote".into());
    let (bytes, source) = match location {
        CacheLocation::Registry(reference) => {
            services.registry.fetch(reference).map(|found| (found.bytes, found.source))?
        }
        CacheLocation::Directory { path, tag } => {
            let layout = Layout::open_directory(path)?;
            let is_wanted = |entry: &&Descriptor| entry.annotations.get(annotation::REF_NAME) == Some(tag);
            let missing = || BuildError::Refused(format!("it has no tag {tag:?}"));
            let entry = layout.index().manifests.iter().find(is_wanted).ok_or_else(missing)?;
            (read_document(&*layout.source(), entry, "manifest", limits::MANIFEST_BYTES)?, layout.source())
        }
    };
    let manifest =
        Manifest::parse(&bytes).ok().filter(|manifest| manifest.config.media_type == CATALOGUE_TYPE);
    let manifest = manifest.ok_or_else(foreign)?;
    let bytes = read_document(&*source, &manifest.config, "cache", limits::CONFIG_BYTES)?;
    let mut catalogue: Catalogue = serde_json::from_slice(&bytes).map_err(|_| foreign())?;
    let source = Arc::new(Watched::new(location, source));
    for layer in catalogue.layers() {
        // Any other form would point into this store.
        let LayerForm::Blob(_) = layer.form else { return Err(foreign()) };
        layer.source = Some(source.clone());
    }
    if let CacheLocation::Registry(reference) = location {
        services.registry.note_origin(reference, &manifest.layers);
    }
    Ok((catalogue, source))
}

pub(crate) fn export(
    services: &Services,
    to: &CacheExport,
    finished: &[Finished],
    images: &[OwnLayers],
) -> Result<()> {
    let text = format!("write the cache {}", to.location);
    let written = services.reporter.task(&text, || {
        let catalogue = Catalogue { steps: steps(services, to, finished)?, images: images.to_vec() };
        write(services, &to.location, catalogue, to.compression)
    });
    match written {
        Err(error) if to.ignore_error => services.reporter.warn(&format!("cannot {text}: {error}"), None),
        written => written?,
    }
    Ok(())
}

fn steps(services: &Services, to: &CacheExport, finished: &[Finished]) -> Result<Vec<SharedStep>> {
    let mut steps: BTreeMap<Digest, SharedStep> = BTreeMap::new();
    let stages = finished
        .iter()
        .flat_map(|one| if to.all_stages { &one.stages } else { std::slice::from_ref(&one.target) });
    for state in stages.map(|stage| &stage.state) {
        for (position, step) in state.steps.iter().enumerate() {
            services.check_cancelled()?;
            let mut shared = match steps.remove(&step.execution.id) {
                Some(shared) => shared,
                None => {
                    let layer = state.layer(position, to.compression, services)?;
                    SharedStep { keys: Vec::new(), execution: step.execution.clone(), layer }
                }
            };
            shared.keys.extend(&step.keys);
            shared.keys.sort();
            shared.keys.dedup();
            steps.insert(step.execution.id, shared);
        }
    }
    Ok(steps.into_values().collect())
}

fn write(
    services: &Services,
    location: &CacheLocation,
    mut catalogue: Catalogue,
    compression: Compression,
) -> Result<()> {
    let store = &services.store;
    let mut blobs: BTreeMap<Digest, (Descriptor, Arc<dyn BlobSource>)> = BTreeMap::new();
    for layer in catalogue.layers() {
        let blob = store.layers().encode(layer, compression)?;
        let elsewhere = layer.source.clone().filter(|_| !store.blobs().has(blob.digest).unwrap_or_default());
        layer.form = LayerForm::Blob(blob.clone().into());
        blobs.insert(blob.digest, (blob, elsewhere.unwrap_or_else(|| Arc::new(store.blobs()))));
    }
    let mut documents = MemoryBlobs::default();
    let config = documents.insert(CATALOGUE_TYPE, serde_json::to_vec(&catalogue).unwrap_or_default());
    let manifest =
        Manifest::new(config.clone(), blobs.values().map(|(blob, _)| blob.clone()).collect()).to_bytes();
    let mut entry = documents.insert(media_type::OCI_MANIFEST, manifest.clone());
    let mut blobs: Vec<(&Descriptor, &dyn BlobSource)> =
        blobs.values().map(|(blob, source)| (blob, &**source)).collect();
    blobs.push((&config, &documents));
    match location {
        CacheLocation::Registry(reference) => {
            services.registry.push_blobs(reference, &blobs)?;
            services.registry.push_document(reference, &manifest)?;
        }
        CacheLocation::Directory { path, tag } => {
            let writer = LayoutWriter::create(path)?;
            blobs.into_iter().try_for_each(|(blob, source)| writer.add_blob(source, blob))?;
            writer.add_blob(&documents, &entry)?;
            entry.annotations.insert(annotation::REF_NAME.into(), tag.clone());
            writer.publish(vec![entry])?;
        }
    }
    Ok(())
}
