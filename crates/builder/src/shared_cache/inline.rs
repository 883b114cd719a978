//! A cache in the image itself: a field of its configuration says which keys lead to its own layers.

use std::collections::BTreeSet;

use overply_image::{Digest, Image, Manifest, Platform};
use overply_registry::Fetched;
use overply_store::{StepLayer, StoreImage};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::catalogue::{Catalogue, SharedStep};
use crate::key::CacheKey;
use crate::records::{Execution, OwnLayers, StepResult};
use crate::services::Services;
use crate::state::Finished;
use crate::{BuildError, BuildOptions, Layering, Result};

const FIELD: &str = "overply.cache.inline.v1";

#[derive(Serialize, Deserialize)]
struct Inline {
    steps: Vec<InlineStep>,
    /// The key and the bytes of the [`OwnLayers`] that the steps' layers are.
    export: (CacheKey, u64),
    fingerprints: BTreeSet<Digest>,
}

#[derive(Serialize, Deserialize)]
struct InlineStep {
    keys: BTreeSet<CacheKey>,
    execution: Execution,
    /// A diff ID, which stays true when the image is compressed anew.
    layer: Digest,
}

/// Says what an inline cache changes, or cannot do.
pub(crate) fn announce(services: &Services, options: &BuildOptions) -> Result<()> {
    if !options.has_inline_cache() {
        return Ok(());
    }
    match options.layering {
        Layering::Squash => {
            return Err(BuildError::Refused(
                "an inline cache needs a layer for each step, so it cannot go with --squash".into(),
            ));
        }
        Layering::Prune => services.reporter.warn(
            "an inline cache implies --layers keep: the image also ships what later steps move or delete",
            None,
        ),
        Layering::Keep => {}
    }
    if options.cache_to.iter().any(|to| to.is_inline() && to.all_stages) {
        services.reporter.warn("an inline cache has only the steps of the image, even with mode=max", None);
    }
    Ok(())
}

/// Writes the records into `image` if they are wanted. Those of its base image go either way.
pub(crate) fn embed(
    services: &Services,
    options: &BuildOptions,
    finished: &Finished,
    own: &OwnLayers,
    image: &mut StoreImage,
) {
    let inherited = image.config.extra.remove(FIELD);
    if options.has_inline_cache() && finished.epoch.is_some() {
        let message =
            "the image gets no inline cache: with SOURCE_DATE_EPOCH, its layers are not those of its steps";
        services.reporter.warn(message, None);
    } else if options.has_inline_cache() {
        let steps = finished.target.state.steps.iter().zip(&own.layers).map(|(step, layer)| InlineStep {
            keys: keys(finished, step),
            execution: step.execution.clone(),
            layer: layer.diff_id,
        });
        let fingerprints = finished.fingerprints.all.clone();
        let inline = Inline { steps: steps.collect(), export: (own.key, own.bytes), fingerprints };
        image.config.extra.insert(FIELD.into(), json!(inline));
    }
    if inherited.is_some() || options.has_inline_cache() {
        image.config_bytes = image.config.to_bytes();
    }
}

/// The same whether the step ran or not, so that an unchanged build gives the same image. A key that names an
/// execution of another stage is left out: that stage is not in the image, so no reader can have it.
fn keys(finished: &Finished, step: &StepResult) -> BTreeSet<CacheKey> {
    match finished.fingerprints.keys.get(&step.execution.id) {
        Some(by_fingerprint) => [*by_fingerprint, step.execution.key].into(),
        None => step.keys.iter().copied().collect(),
    }
}

/// The records in the images that `found` has for this build's platforms. Some must have them.
pub(super) fn read(options: &BuildOptions, found: &Fetched) -> Result<Catalogue> {
    let mut catalogue = Catalogue::default();
    let mut platforms = options.target_platforms();
    if Manifest::parse(&found.bytes).is_ok() {
        platforms.truncate(1);
    }
    for platform in platforms {
        let platform = platform.cloned().unwrap_or_else(Platform::host);
        match Image::resolve(found.source.clone(), found.bytes.clone(), &platform) {
            Ok(image) => add(&mut catalogue, &StoreImage::from(&image)).unwrap_or_default(),
            Err(
                overply_image::Error::NoPlatform { .. } | overply_image::Error::UnsupportedMediaType { .. },
            ) => {}
            Err(error) => return Err(error.into()),
        }
    }
    if catalogue.images.is_empty() { Err(Catalogue::foreign()) } else { Ok(catalogue) }
}

fn add(catalogue: &mut Catalogue, image: &StoreImage) -> Option<()> {
    let inline = Inline::deserialize(image.config.extra.get(FIELD)?);
    let Inline { steps, export: (key, bytes), fingerprints } =
        inline.inspect_err(|error| tracing::debug!(%error, "cannot read an inline cache")).ok()?;
    let layer_of = |step: &InlineStep| image.layers.iter().find(|layer| layer.diff_id == step.layer).cloned();
    let layers: Vec<_> = steps.iter().map(layer_of).collect::<Option<_>>()?;
    for (InlineStep { keys, execution, .. }, layer) in steps.into_iter().zip(layers.clone()) {
        let changes = StepLayer::from(layer);
        catalogue.steps.push(SharedStep {
            keys: keys.into_iter().collect(),
            execution,
            changes,
            trace: None,
        });
    }
    catalogue.images.push(OwnLayers { key, layers, bytes, saved_bytes: 0, prefixes: Vec::new() });
    catalogue.fingerprints.extend(fingerprints);
    Some(())
}
