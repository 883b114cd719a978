//! `--output`, `--push` and `--load`.

use std::io::IsTerminal;
use std::path::PathBuf;

use overply_builder::{Output, Target};
use overply_image::{Compression, MediaTypes, Reference};

use super::values::{Fields, Parsed, text};
use crate::failure::Failure;

#[derive(Clone)]
pub struct OutputFlag {
    /// `None` builds only for the cache.
    target: Option<Target>,
    names: Vec<Reference>,
    compression: Compression,
    media_types: MediaTypes,
}

/// A bare path is a directory for the files, and `-` a tar of them.
pub fn parse(value: &str) -> Parsed<OutputFlag> {
    let (names, compression, media_types) = (Vec::new(), Compression::default(), MediaTypes::default());
    if !value.contains('=') {
        let target = if value == "-" { Target::FilesTar(None) } else { Target::Files(value.into()) };
        return Ok(OutputFlag { target: Some(target), names, compression, media_types });
    }
    let mut fields = Fields::parse(value)?;
    let file = |dest: Option<String>| dest.filter(|dest| dest != "-").map(PathBuf::from);
    let kind = fields.require("type")?;
    let target = match kind.as_str() {
        "oci" | "docker" if fields.switch("tar")? == Some(false) => {
            Target::Layout(fields.require("dest")?.into())
        }
        "oci" => Target::Archive(file(fields.take("dest"))),
        "docker" => fields.take("dest").map_or(Target::Docker, |dest| Target::Archive(file(Some(dest)))),
        "image" | "registry" if fields.switch("push")?.unwrap_or(kind == "registry") => Target::Registry,
        "image" | "registry" => Target::Store,
        "local" => Target::Files(fields.require("dest")?.into()),
        "tar" => Target::FilesTar(file(fields.take("dest"))),
        "cacheonly" => return fields.finish(OutputFlag { target: None, names, compression, media_types }),
        other => return Err(format!("the type {other:?} is not supported")),
    };
    if matches!(target, Target::Files(_) | Target::FilesTar(_)) {
        return fields.finish(OutputFlag { target: Some(target), names, compression, media_types });
    }
    // Times are rewritten whenever SOURCE_DATE_EPOCH is set, and a base image's layers never are.
    fields.fixed("rewrite-timestamp", true)?;
    fields.fixed("force-compression", false)?;
    let media_types =
        if fields.switch("oci-mediatypes")? == Some(false) { MediaTypes::Docker } else { media_types };
    let names = fields.take("name").unwrap_or_default();
    let names = names.split(',').filter(|name| !name.is_empty()).map(Reference::parse);
    let (names, compression) = (names.collect::<Result<_, _>>().map_err(text)?, fields.compression()?);
    fields.finish(OutputFlag { target: Some(target), names, compression, media_types })
}

pub fn resolve(
    flags: &[OutputFlag],
    tags: &[Reference],
    push: bool,
    load: bool,
) -> Result<Vec<Output>, Failure> {
    let output = |flag: &OutputFlag| {
        // As in buildx, -t wins over name=.
        let names = if tags.is_empty() { &flag.names } else { tags };
        Some(Output {
            target: flag.target.clone()?,
            names: names.to_vec(),
            compression: flag.compression,
            media_types: flag.media_types,
        })
    };
    let mut outputs: Vec<Output> = flags.iter().filter_map(output).collect();
    if push {
        let stored = outputs.iter().filter(|output| output.target == Target::Store);
        let pushed: Vec<_> =
            stored.map(|stored| Output { target: Target::Registry, ..stored.clone() }).collect();
        outputs.extend(pushed);
    }
    let is_default = flags.is_empty() && !push && !load;
    for (wanted, target) in [(is_default, Target::Store), (push, Target::Registry), (load, Target::Docker)] {
        if wanted && !outputs.iter().any(|output| output.target == target) {
            outputs.push(Output {
                target,
                names: tags.to_vec(),
                compression: Compression::default(),
                media_types: MediaTypes::default(),
            });
        }
    }
    if outputs.iter().any(Output::is_stdout) && std::io::stdout().is_terminal() {
        return Err(
            Failure::new("refusing to write an archive to a terminal").hint("add dest=FILE to --output")
        );
    }
    Ok(outputs)
}
