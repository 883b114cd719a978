//! `--iidfile` and `--metadata-file`.

use overply_builder::{BuildOptions, Built};
use overply_image::{AtomicFile, Digest};
use serde_json::json;

use super::args::Build;
use crate::failure::Failure;

/// The digest of the configuration, or of the index where there are several platforms.
pub fn image_id(built: &Built) -> Option<Digest> {
    match &built.images[..] {
        [image] => Some(image.id),
        _ => built.descriptor.as_ref().map(|index| index.digest),
    }
}

pub fn write_files(args: &Build, options: &BuildOptions, built: &Built) -> Result<(), Failure> {
    if let Some(path) = &args.iidfile {
        let id = image_id(built).ok_or_else(|| Failure::new("--iidfile needs an output that is an image"))?;
        AtomicFile::write(path, id.to_string().as_bytes())?;
    }
    let Some(path) = &args.metadata_file else { return Ok(()) };
    let mut metadata = json!({});
    if let Some(descriptor) = &built.descriptor {
        metadata["containerimage.digest"] = json!(descriptor.digest);
        metadata["containerimage.descriptor"] = json!(descriptor);
    }
    if let [image] = &built.images[..] {
        metadata["containerimage.config.digest"] = json!(image.id);
    }
    if let Some(output) = options.outputs.iter().find(|output| !output.names.is_empty()) {
        let names: Vec<String> = output.names.iter().map(ToString::to_string).collect();
        metadata["image.name"] = names.join(",").into();
    }
    Ok(AtomicFile::write(path, format!("{metadata:#}\n").as_bytes())?)
}
