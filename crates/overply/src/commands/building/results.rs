//! `--iidfile` and `--metadata-file`.

use overply_builder::Built;
use overply_image::{AtomicFile, Digest};

use super::args::Build;
use crate::failure::Failure;

/// The digest of the configuration, or of the index where there are several platforms.
pub fn image_id(built: &Built) -> Option<Digest> {
    match &built.images[..] {
        [image] => Some(image.id),
        _ => built.descriptor.as_ref().map(|index| index.digest),
    }
}

pub fn write_files(args: &Build, built: &Built) -> Result<(), Failure> {
    if let Some(path) = &args.iidfile {
        let id = image_id(built).ok_or_else(|| Failure::new("--iidfile needs an output that is an image"))?;
        AtomicFile::write(path, id.to_string().as_bytes())?;
    }
    let Some(path) = &args.metadata_file else { return Ok(()) };
    Ok(AtomicFile::write(path, format!("{:#}\n", built.metadata()).as_bytes())?)
}
