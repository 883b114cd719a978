//! What a shared cache holds, and the manifest and configuration that carry it.
//!
//! They have the form of an image for no platform, because some registries accept nothing else.

use std::collections::{BTreeMap, BTreeSet};

use overply_image::{
    BlobSource, Descriptor, Digest, Manifest, MediaTypes, MemoryBlobs, limits, media_type, read_document,
};
use overply_store::{Layer, LayerForm, StepLayer};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::trace::SharedTrace;
use crate::key::CacheKey;
use crate::records::{Execution, OwnLayers};
use crate::{BuildError, Result};

/// Version 0.1 wrote the catalogue as the whole configuration, with this type.
const BARE_CATALOGUE: &str = "application/vnd.overply.cache.v1+json";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Catalogue {
    pub steps: Vec<SharedStep>,
    pub images: Vec<OwnLayers>,
    /// All that `mode=min` tells of other stages: see [`crate::deferred`].
    #[serde(default)]
    pub fingerprints: BTreeSet<Digest>,
    /// The layers of each cache mount.
    #[serde(default)]
    pub mounts: BTreeMap<CacheKey, Vec<Layer>>,
    /// The outlines of base images, by chain ID.
    #[serde(default)]
    pub bases: BTreeMap<Digest, Layer>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SharedStep {
    pub(super) keys: Vec<CacheKey>,
    pub execution: Execution,
    #[serde(flatten)]
    pub changes: StepLayer,
    #[serde(default, deserialize_with = "SharedTrace::if_known", skip_serializing_if = "Option::is_none")]
    pub(super) trace: Option<SharedTrace>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(rename = "overply.cache.v2")]
    catalogue: Catalogue,
}

impl Catalogue {
    /// Gives the catalogue of the cache with this manifest.
    pub fn read(manifest: &[u8], source: &dyn BlobSource) -> Result<Self> {
        let manifest = Manifest::parse(manifest).map_err(|_| Self::foreign())?;
        let bytes = read_document(source, &manifest.config, "cache", limits::CONFIG_BYTES)?;
        let parsed = match manifest.config.media_type.as_str() {
            BARE_CATALOGUE => serde_json::from_slice(&bytes),
            _ => serde_json::from_slice(&bytes).map(|Configuration { catalogue }| catalogue),
        };
        let mut catalogue: Self = parsed.map_err(|_| Self::foreign())?;
        // Any other form would point into this store.
        if !catalogue.layers().all(|layer| matches!(layer.form, LayerForm::Blob(_))) {
            return Err(Self::foreign());
        }
        Ok(catalogue)
    }

    pub fn foreign() -> BuildError {
        BuildError::Refused("it is not a cache that Overply wrote".into())
    }

    pub fn layers(&mut self) -> impl Iterator<Item = &mut Layer> {
        let of_images = self.images.iter_mut().flat_map(|image| &mut image.layers);
        let of_steps = self.steps.iter_mut().flat_map(|SharedStep { changes, trace, .. }| {
            let own =
                std::iter::once(&mut changes.layer).chain(&mut changes.lenders).chain(&mut changes.outline);
            own.chain(trace.iter_mut().flat_map(SharedTrace::layers))
        });
        of_steps.chain(of_images).chain(self.mounts.values_mut().flatten()).chain(self.bases.values_mut())
    }

    pub fn blobs(&mut self) -> Vec<Descriptor> {
        self.layers().filter_map(|layer| layer.blob().cloned()).collect()
    }

    /// Puts the configuration into `documents`. `layers` has each blob with its diff ID.
    pub fn manifest(
        &self,
        layers: Vec<(Descriptor, Digest)>,
        types: MediaTypes,
        documents: &mut MemoryBlobs,
    ) -> Manifest {
        let (blobs, diff_ids): (Vec<_>, Vec<_>) = layers.into_iter().unzip();
        let configuration = json!({
            "architecture": "unknown",
            "os": "unknown",
            "config": {},
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
            "history": vec![json!({"created_by": "overply cache"}); blobs.len()],
            "overply.cache.v2": self,
        });
        let configuration = documents.insert(media_type::OCI_CONFIG, configuration.to_string().into_bytes());
        Manifest::new(configuration, blobs).with_types(types)
    }
}
