//! Sending the result where the user wants it.

mod built;
mod docker;
mod encode;
mod files;

use std::io;

use overply_image::{AtomicFile, Compression, Export, Reference, save_archive, write_archive, write_layout};
use overply_images::Images;
use overply_registry::Daemon;
use overply_store::{Layer, Recoding, StoreImage};
use serde_json::Value;

pub use self::built::Built;
use crate::build::Build;
use crate::export::{Exported, export};
use crate::records::OwnLayers;
use crate::services::Services;
use crate::shared_cache::inline;
use crate::state::Finished;
use crate::{BuildError, BuildOptions, Output, Result, Target};

/// Finds what would fail only after a long build.
pub(crate) fn check(options: &BuildOptions) -> Result<()> {
    let refuse = |reason: &str| Err(BuildError::Refused(reason.to_owned()));
    if options.outputs.iter().filter(|output| output.is_stdout()).count() > 1 {
        return refuse("only one output can go to standard output");
    }
    for output in &options.outputs {
        if let Some(name) = output.names.iter().find(|name| name.digest().is_some()) {
            return refuse(&format!("an image cannot be named by a digest: {}", name.familiar()));
        }
        encode::check(options, output)?;
        if output.platform_split == Some(false) && options.target_platforms().len() > 1 {
            return refuse("platform-split=false is not supported for several platforms");
        }
        match &output.target {
            // Opening a pipe would end its reader's wait.
            Target::Archive(Some(path)) | Target::FilesTar(Some(path)) if !is_stream(output) => {
                AtomicFile::create(path)?;
            }
            Target::Registry if output.names.is_empty() => {
                return refuse("pushing needs a name; add -t NAME");
            }
            Target::Docker if options.target_platforms().len() > 1 => {
                return refuse("only one platform at a time can be loaded into Docker");
            }
            Target::Docker => Daemon::from_env()?.ping()?,
            Target::Layout(path) | Target::Files(path) if path.exists() && !path.is_dir() => {
                return refuse(&format!("the output {} is not a directory", path.display()));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether it goes to a pipe or a device, where what was written cannot be taken back.
fn is_stream(output: &Output) -> bool {
    let (Target::Archive(path) | Target::FilesTar(path)) = &output.target else { return false };
    path.as_ref().is_none_or(|path| path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()))
}

pub(crate) fn has_image(options: &BuildOptions) -> bool {
    options.outputs.iter().any(Output::is_image)
}

/// That of the first output that needs the layers' blobs, unless those are made apart, at a level of its own.
pub(crate) fn compression(options: &BuildOptions) -> Option<Compression> {
    let first = options.outputs.iter().find(|output| output.is_image() && needs_encoding(options, output));
    first.filter(|output| output.recoding.level.is_none()).map(|output| output.compression)
}

/// Starts on what the pushes can do before the image is known. `base_layers` are the base image's.
pub(crate) fn prepare<'a>(
    services: &Services,
    options: &BuildOptions,
    base_layers: impl Iterator<Item = &'a Layer>,
) {
    let pushed = options.outputs.iter().filter(|output| output.target == Target::Registry);
    // These use another client, or other blobs.
    let pushed = pushed.filter(|output| !output.is_insecure && !output.recoding.force);
    let names = Vec::from_iter(pushed.flat_map(|output| &output.names).cloned());
    if !names.is_empty()
        && let Err(error) = Images::new(&services.store).prepare_push(&services.registry, names, base_layers)
    {
        tracing::debug!(%error, "the push is not prepared");
    }
}

/// Also gives the layers of each image, if an output is one. `predicates` has the provenance of each, or is empty.
pub(crate) fn write(
    build: &Build<'_>,
    finished: &[Finished],
    predicates: &[Value],
) -> Result<(Built, Vec<OwnLayers>)> {
    let (services, options) = (build.services, build.options);
    let (compression, mut exported) = (compression(options), Vec::<Exported>::new());
    if has_image(options) {
        let export_all = || finished.iter().map(|one| export(build, one, compression)).collect::<Result<_>>();
        exported = services.reporter.task("export layers", export_all)?;
    }
    for (Exported { image, own_layers }, one) in exported.iter_mut().zip(finished) {
        inline::embed(services, options, one, own_layers, image);
    }
    if options.outputs.iter().any(is_stream) {
        // A stream cannot be written twice, so a shared cache's damage must show before it starts.
        let mut own_layers = exported.iter().flat_map(|exported| &exported.own_layers.layers);
        own_layers.try_for_each(|layer| services.store.layers().fetch(layer))?;
        if !options.outputs.iter().all(Output::is_image) {
            finished.iter().try_for_each(|one| one.target.state.snapshot(services).map(drop))?;
        }
    }
    let mut built = Built { images: exported.iter().map(Exported::summary).collect(), ..Built::default() };
    let mut has_pushed = false;
    for output in &options.outputs {
        services.check_cancelled()?;
        encode::warn_of_losses(services, options, output);
        let with_types = |one: &Exported| StoreImage { media_types: output.media_types, ..one.image.clone() };
        let images: Vec<StoreImage> = exported.iter().map(with_types).collect();
        let is_first_push = output.target == Target::Registry && !has_pushed;
        has_pushed |= is_first_push;
        let is_split = output.platform_split.unwrap_or(options.is_multi_platform());
        services.reporter.task(&describe(output), || {
            match &output.target {
                Target::Files(path) => return files::write_directory(services, finished, is_split, path),
                Target::FilesTar(path) => {
                    return files::write_tar(services, finished, is_split, path.as_deref());
                }
                _ if !needs_encoding(options, output) => {
                    return Ok(Images::new(&services.store).add(&images, &output.names)?);
                }
                _ => {}
            }
            let export = encode::encode(services, options, output, &exported, predicates)?;
            if is_first_push || built.descriptor.is_none() {
                built.descriptor = Some(export.descriptor());
            }
            send(services, output, [export], &images)
        })?;
        if built.names.is_empty() {
            let shown = |name: &Reference| if output.by_digest { name.name() } else { name.to_string() };
            built.names = output.names.iter().map(shown).collect();
        }
    }
    Ok((built, exported.into_iter().map(|exported| exported.own_layers).collect()))
}

/// The store keeps an image without blobs or a manifest, unless the output says what those must be.
fn needs_encoding(options: &BuildOptions, output: &Output) -> bool {
    output.target != Target::Store
        || options.wants_descriptor
        || shapes_manifest(output)
        || output.by_digest
        || output.is_canonical
}

fn shapes_manifest(output: &Output) -> bool {
    !output.annotations.is_empty() || output.recoding != Recoding::default()
}

/// `exports` was made of `images`.
fn send(services: &Services, output: &Output, exports: [Export; 1], images: &[StoreImage]) -> Result<()> {
    let (stored, [export]) = (Images::new(&services.store), &exports);
    let encoded = shapes_manifest(output).then(|| Vec::from_iter(export.images.iter().map(StoreImage::from)));
    let images = encoded.as_deref().unwrap_or(images);
    match &output.target {
        Target::Archive(Some(path)) => save_archive(path, &exports)?,
        Target::Archive(None) => write_archive(io::stdout().lock(), &exports)?,
        Target::Layout(path) => write_layout(path, &exports)?,
        Target::Registry => {
            let insecure = output.names.iter().filter(|_| output.is_insecure);
            let registry = insecure.fold(services.registry.clone(), |registry, name| registry.trusting(name));
            stored.push_export(&registry, export, images)?;
        }
        Target::Docker => {
            docker::load(&exports)?;
            stored.supersede(images, &export.names)?;
        }
        Target::Store => stored.add(images, &export.names)?,
        Target::Digest | Target::Files(_) | Target::FilesTar(_) => {}
    }
    Ok(())
}

fn describe(output: &Output) -> String {
    let shown = if output.by_digest { Reference::familiar_name } else { Reference::familiar };
    let names: Vec<String> = output.names.iter().map(shown).collect();
    let names = if names.is_empty() { "the image".to_owned() } else { names.join(", ") };
    match &output.target {
        Target::Store => format!("store {names}"),
        Target::Digest => format!("find the digest of {names}"),
        Target::Registry => format!("push {names}"),
        Target::Docker => format!("load {names} into Docker"),
        Target::Archive(None) | Target::FilesTar(None) => "write to standard output".to_owned(),
        Target::Archive(Some(path))
        | Target::FilesTar(Some(path))
        | Target::Layout(path)
        | Target::Files(path) => {
            format!("write {}", path.display())
        }
    }
}
