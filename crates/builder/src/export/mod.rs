//! From the finished steps to an image.

mod config;
mod layers;

use overply_image::{Compression, Digest, Platform};
use overply_store::{LayerForm, StoreImage};

use crate::Result;
use crate::build::Build;
use crate::records::OwnLayers;
use crate::state::Finished;

/// Docker's classic image store refuses more.
const DOCKER_MAX_LAYERS: usize = 125;

#[derive(Clone)]
pub struct BuiltImage {
    pub id: Digest,
    pub platform: Platform,
    pub layers: usize,
    /// Of this build's layers, before compression.
    pub added_bytes: u64,
    /// What pruning or squashing left out of them.
    pub saved_bytes: u64,
}

pub(crate) struct Exported {
    pub image: StoreImage,
    pub own_layers: OwnLayers,
}

/// With `compression`, the blobs are made in the same pass as the digests.
pub(crate) fn export(
    build: &Build<'_>,
    finished: &Finished,
    compression: Option<Compression>,
) -> Result<Exported> {
    let state = &finished.target.state;
    let own_layers = OwnLayers::of(build, &finished.target, finished.epoch, compression)?;
    let mut layers = state.base.as_ref().map(|base| base.image.layers.clone()).unwrap_or_default();
    layers.extend(own_layers.layers.iter().cloned());
    if layers.len() > DOCKER_MAX_LAYERS {
        let message = format!(
            "the image has {} layers, and Docker's classic store loads at most {DOCKER_MAX_LAYERS}; \
             join some steps, or use --squash",
            layers.len()
        );
        build.services.reporter.warn(&message, None);
    }
    let config = config::complete(finished, &own_layers.layers);
    let snapshot = match (state.steps.last(), &state.base) {
        // The store cannot tell how a cached blob differs from its step, so such an image is unpacked.
        (Some(_), _) if own_layers.layers.iter().any(|layer| matches!(layer.form, LayerForm::Blob(_))) => {
            None
        }
        (Some(last), _) => last.snapshots.lock().and_then(|snapshots| snapshots.after),
        (None, base) => base.as_ref().and_then(|base| base.image.snapshot),
    };
    let image = StoreImage {
        config_bytes: config.to_bytes(),
        config,
        manifest_bytes: None,
        media_types: Default::default(),
        layers,
        snapshot,
    };
    Ok(Exported { image, own_layers })
}

impl Exported {
    pub fn summary(&self) -> BuiltImage {
        BuiltImage {
            id: self.image.id(),
            platform: self.image.config.platform(),
            layers: self.image.layers.len(),
            added_bytes: self.own_layers.bytes,
            saved_bytes: self.own_layers.saved_bytes,
        }
    }
}
