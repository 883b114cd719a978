//! The attributes of an output.

use std::path::PathBuf;

use overply_image::{Annotation, MediaTypes, Reference};

use super::{Attributes, Parsed, text};
use crate::{Output, Target};

impl Output {
    /// `None` builds only for the cache.
    pub fn parse(kind: &str, attributes: &mut Attributes) -> Parsed<Option<Self>> {
        let file = |dest: Option<String>| dest.filter(|dest| dest != "-").map(PathBuf::from);
        let is_stored = matches!(kind, "image" | "registry") && attributes.switch("store")? != Some(false);
        let target = match kind {
            "oci" | "docker" if attributes.switch("tar")? == Some(false) => {
                Target::Layout(attributes.require("dest")?.into())
            }
            "oci" => Target::Archive(file(attributes.take("dest"))),
            "docker" => {
                attributes.take("dest").map_or(Target::Docker, |dest| Target::Archive(file(Some(dest))))
            }
            "image" | "registry" if attributes.switch("push")?.unwrap_or(kind == "registry") => {
                Target::Registry
            }
            "image" | "registry" if is_stored => Target::Store,
            "image" | "registry" => Target::Digest,
            "local" => Target::Files(attributes.require("dest")?.into()),
            "tar" => Target::FilesTar(file(attributes.take("dest"))),
            "cacheonly" => return Ok(None),
            other => return Err(format!("the type {other:?} is not supported")),
        };
        let mut output = Self::new(target, Vec::new());
        if !output.is_image() {
            output.platform_split = attributes.switch("platform-split")?;
            return Ok(Some(output));
        }
        if matches!(output.target, Target::Store | Target::Digest | Target::Registry) {
            output.by_digest = attributes.is_on("push-by-digest")?;
            output.is_canonical = attributes.is_on("name-canonical")?;
            output.is_insecure = attributes.is_on("registry.insecure")?;
            // A hint for containerd's store. Ours unpacks an image when it is first needed.
            attributes.switch("unpack")?;
        }
        // Times are rewritten whenever SOURCE_DATE_EPOCH is set, and a base image's layers never are.
        attributes.fixed("rewrite-timestamp", true)?;
        if attributes.switch("oci-mediatypes")? == Some(false) {
            output.media_types = MediaTypes::Docker;
        }
        output.attests_as_artifact = attributes.switch("oci-artifact")? != Some(false);
        let names = attributes.take("name").unwrap_or_default();
        let names = names.split(',').filter(|name| !name.is_empty()).map(Reference::parse);
        output.names = names.collect::<Result<_, _>>().map_err(text)?;
        (output.compression, output.recoding) = attributes.compression()?;
        output.annotations = annotations(attributes)?;
        Ok(Some(output))
    }
}

/// Takes each `annotation[-PLACE][[PLATFORM]].KEY`.
fn annotations(attributes: &mut Attributes) -> Parsed<Vec<Annotation>> {
    let parse = |(name, value): (String, String)| {
        let (place, key) =
            name.split_once('.').ok_or(format!("expected annotation.KEY in place of {name:?}"))?;
        let place = place
            .strip_prefix("annotation-")
            .map_or_else(|| place.replacen("annotation", "manifest", 1), str::to_owned);
        Annotation::new(&place, key, &value).map_err(text)
    };
    attributes.0.extract_if(.., |name, _| name.starts_with("annotation")).map(parse).collect()
}
