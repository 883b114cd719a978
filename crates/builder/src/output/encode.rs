//! The images as one output wants them: its blobs, annotations, attestations and names.

use overply_image::{Annotation, AnnotationPlace, Export, MediaTypes, Platform};
use overply_images::Images;
use overply_store::{Recoding, StoreImage};
use serde_json::Value;

use crate::export::Exported;
use crate::services::Services;
use crate::{BuildError, BuildOptions, Output, Result, Target, provenance};

/// Refuses what the documents of `output` cannot hold.
pub(super) fn check(options: &BuildOptions, output: &Output) -> Result<()> {
    let refuse = |reason| Err(BuildError::Refused(reason));
    if let Some(name) = output.names.iter().find(|name| output.by_digest && name.tag() != Some("latest")) {
        return refuse(format!("push-by-digest takes a name without a tag, not {}", name.familiar()));
    }
    let beyond_manifest = |annotation: &Annotation| annotation.place != AnnotationPlace::Manifest;
    if output.media_types == MediaTypes::Docker && output.annotations.iter().any(beyond_manifest) {
        return refuse("with oci-mediatypes=false, only a manifest can have annotations".into());
    }
    if output.media_types == MediaTypes::Docker
        && options.provenance.as_ref().is_some_and(|it| !it.is_inline_only)
    {
        return refuse(
            "with oci-mediatypes=false, an image can have no provenance; add --provenance=false".into(),
        );
    }
    let host = [Platform::host()];
    let platforms = if options.platforms.is_empty() { &host[..] } else { &options.platforms };
    match output.annotations.iter().find(|annotation| !platforms.iter().any(|it| annotation.is_for(it))) {
        Some(stray) => refuse(format!("the annotation {:?} is for a platform that is not built", stray.key)),
        None => Ok(()),
    }
}

/// Says what was asked for, and has no place in `output`.
pub(super) fn warn_of_losses(services: &Services, options: &BuildOptions, output: &Output) {
    let place = match output.target {
        Target::Store => "the store",
        Target::Docker => "a load into Docker",
        Target::Files(_) | Target::FilesTar(_) => "an output of files",
        _ => return,
    };
    // `--push` beside `type=image` gives two outputs, of which the registry's has it all.
    if output.target == Target::Store && options.outputs.iter().any(|other| other.target == Target::Registry)
    {
        return;
    }
    let lost = [
        ("provenance", options.provenance.as_ref().is_some_and(|it| !it.is_inline_only)),
        (
            "annotations outside the manifest",
            output.annotations.iter().any(|it| it.place != AnnotationPlace::Manifest),
        ),
    ];
    for (what, _) in lost.into_iter().filter(|(_, is_lost)| *is_lost) {
        services
            .reporter
            .warn(&format!("{place} keeps no {what}; push the image, or write it with type=oci"), None);
    }
}

/// `predicates` has the provenance of each image, or is empty.
pub(super) fn encode(
    services: &Services,
    options: &BuildOptions,
    output: &Output,
    exported: &[Exported],
    predicates: &[Value],
) -> Result<Export> {
    let images = exported.iter().map(|one| recode(services, output, one)).collect::<Result<Vec<_>>>()?;
    let has_index = !matches!(output.target, Target::Store | Target::Docker);
    let mut annotations = output.annotations.clone();
    annotations.retain(|annotation| has_index || annotation.place == AnnotationPlace::Manifest);
    let export = Images::new(&services.store).export(&images, &output.names, output.compression)?;
    let mut export = export.annotated(&annotations)?;
    export.prefers_index = has_index && options.is_multi_platform();
    let is_explicit = options.provenance.as_ref().is_some_and(|provenance| !provenance.is_inline_only);
    let is_wanted = is_explicit || output.target == Target::Registry || export.prefers_index;
    if is_wanted && has_index && output.media_types == MediaTypes::Oci {
        let attest = |(image, predicate)| provenance::attest(image, predicate, output);
        export.attestations = export.images.iter().zip(predicates).map(attest).collect();
    }
    let digest = export.descriptor().digest;
    let pinned = output.names.iter().map(|name| name.with_digest(digest));
    if output.by_digest {
        export.names = pinned.collect();
    } else if output.is_canonical && output.target == Target::Store {
        export.names.extend(pinned);
    }
    Ok(export)
}

fn recode(services: &Services, output: &Output, exported: &Exported) -> Result<StoreImage> {
    let mut image = StoreImage { media_types: output.media_types, ..exported.image.clone() };
    let first_own = image.layers.len() - exported.own_layers.layers.len();
    for (position, layer) in image.layers.iter_mut().enumerate() {
        services.check_cancelled()?;
        // One of this build's layers may have come from a shared cache, in that cache's compression.
        let recoding = Recoding { force: output.recoding.force || position >= first_own, ..output.recoding };
        *layer = services.store.layers().recode(layer, output.compression, recoding)?;
    }
    Ok(image)
}
