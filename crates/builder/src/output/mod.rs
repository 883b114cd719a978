//! Sending the result where the user wants it.

mod docker;
mod files;

use std::io;

use crate::services::Services;
use overply_image::{
    AtomicFile, Compression, Descriptor, Reference, save_archive, write_archive, write_layout,
};
use overply_images::Images;
use overply_registry::Daemon;
use overply_store::{Layer, StoreImage};

use crate::build::Build;
use crate::export::{BuiltImage, Exported, export};
use crate::records::OwnLayers;
use crate::state::Finished;
use crate::{BuildError, BuildOptions, Output, Result, Target};

/// What a build gave.
#[derive(Clone)]
pub struct Built {
    /// One for each platform. Empty if no output is an image.
    pub images: Vec<BuiltImage>,
    /// The manifest or the index, if an output needed it.
    pub descriptor: Option<Descriptor>,
}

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

fn is_image(output: &Output) -> bool {
    !matches!(output.target, Target::Files(_) | Target::FilesTar(_))
}

pub(crate) fn has_image(options: &BuildOptions) -> bool {
    options.outputs.iter().any(is_image)
}

/// That of the first output that needs the layers' blobs.
pub(crate) fn compression(options: &BuildOptions) -> Option<Compression> {
    let needs_blobs =
        |output: &&Output| is_image(output) && (output.target != Target::Store || options.wants_descriptor);
    options.outputs.iter().find(needs_blobs).map(|output| output.compression)
}

/// Starts on what the pushes can do before the image is known. `base_layers` are the base image's.
pub(crate) fn prepare<'a>(
    services: &Services,
    options: &BuildOptions,
    base_layers: impl Iterator<Item = &'a Layer>,
) {
    let pushed = options.outputs.iter().filter(|output| output.target == Target::Registry);
    let names = Vec::from_iter(pushed.flat_map(|output| &output.names).cloned());
    if !names.is_empty()
        && let Err(error) = Images::new(&services.store).prepare_push(&services.registry, names, base_layers)
    {
        tracing::debug!(%error, "the push is not prepared");
    }
}

/// Also gives the layers of each image, if an output is one.
pub(crate) fn write(build: &Build<'_>, finished: &[Finished]) -> Result<(Built, Vec<OwnLayers>)> {
    let (services, options) = (build.services, build.options);
    let (compression, mut exported) = (compression(options), Vec::new());
    if has_image(options) {
        let export_all = || finished.iter().map(|one| export(build, one, compression)).collect::<Result<_>>();
        exported = services.reporter.task("export layers", export_all)?;
    }
    let mut images: Vec<StoreImage> = exported.iter().map(|exported| exported.image.clone()).collect();
    if options.outputs.iter().any(is_stream) {
        // A stream cannot be written twice, so a shared cache's damage must show before it starts.
        let mut own_layers = exported.iter().flat_map(|exported| &exported.own_layers.layers);
        own_layers.try_for_each(|layer| services.store.layers().fetch(layer))?;
        if !options.outputs.iter().all(is_image) {
            finished.iter().try_for_each(|one| one.target.state.snapshot(services).map(drop))?;
        }
    }
    let (stored, mut descriptor) = (Images::new(&services.store), None);
    for output in &options.outputs {
        services.check_cancelled()?;
        images.iter_mut().for_each(|image| image.media_types = output.media_types);
        services.reporter.task(&describe(output), || {
            let mut encoded = || {
                let encoded = stored.export(&images, &output.names, output.compression)?;
                descriptor.get_or_insert_with(|| encoded.descriptor());
                Ok::<_, BuildError>([encoded])
            };
            match &output.target {
                Target::Store => {
                    options.wants_descriptor.then(encoded).transpose()?;
                    stored.add(&images, &output.names)?;
                }
                Target::Archive(Some(path)) => save_archive(path, &encoded()?)?,
                Target::Archive(None) => write_archive(io::stdout().lock(), &encoded()?)?,
                Target::Layout(path) => write_layout(path, &encoded()?)?,
                Target::Registry => stored.push_export(&services.registry, &encoded()?[0], &images)?,
                Target::Docker => {
                    docker::load(&encoded()?)?;
                    stored.supersede(&images, &output.names)?;
                }
                Target::Files(path) => files::write_directory(services, finished, path)?,
                Target::FilesTar(path) => files::write_tar(services, finished, path.as_deref())?,
            }
            Ok::<_, BuildError>(())
        })?;
    }
    let built = Built { images: exported.iter().map(Exported::summary).collect(), descriptor };
    Ok((built, exported.into_iter().map(|exported| exported.own_layers).collect()))
}

fn describe(output: &Output) -> String {
    let names: Vec<String> = output.names.iter().map(Reference::familiar).collect();
    let names = if names.is_empty() { "the image".to_owned() } else { names.join(", ") };
    match &output.target {
        Target::Store => format!("store {names}"),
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
