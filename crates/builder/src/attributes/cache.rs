//! The attributes of a shared cache.

use overply_image::{Compression, MediaTypes, Reference};

use super::{Attributes, Parsed, text};
use crate::{CacheExport, CacheLocation, GitHubCache};

impl CacheLocation {
    /// A cache to read.
    pub fn parse(kind: &str, attributes: &mut Attributes) -> Parsed<Self> {
        // It says only what is written, and people often give both flags the same value.
        attributes.take("mode");
        location(kind, attributes, "src")
    }
}

impl CacheExport {
    pub fn parse(kind: &str, attributes: &mut Attributes) -> Parsed<Self> {
        let mut export = Self::new(location(kind, attributes, "dest")?);
        export.all_stages = match attributes.take("mode").as_deref() {
            None | Some("min") => false,
            Some("max") => true,
            Some(_) => return Err("mode must be min or max".into()),
        };
        // buildx goes on without a token too, so that one command serves inside and outside a workflow.
        let lacks_token = matches!(&export.location, CacheLocation::GitHub(cache) if !cache.is_reachable());
        export.ignore_error = attributes.is_on("ignore-error")? || lacks_token;
        if matches!(export.location, CacheLocation::Inline) {
            return Ok(export);
        }
        // The cache has one format, which is what this asks for.
        attributes.fixed("image-manifest", true)?;
        (export.compression, export.recoding) = attributes.compression()?;
        export.media_types = match (attributes.switch("oci-mediatypes")?, export.compression) {
            (Some(false), Compression::Zstd) => return Err("Docker's media types have no zstd".into()),
            (Some(false), _) => MediaTypes::Docker,
            _ => MediaTypes::Oci,
        };
        export.mounts = attributes.is_on("mounts")?;
        Ok(export)
    }
}

fn location(kind: &str, attributes: &mut Attributes, path_key: &str) -> Parsed<CacheLocation> {
    Ok(match kind {
        "registry" => CacheLocation::Registry {
            reference: Reference::parse(&attributes.require("ref")?).map_err(text)?,
            insecure: attributes.is_on("registry.insecure")?,
        },
        "local" => CacheLocation::Directory {
            path: attributes.require(path_key)?.into(),
            tag: attributes.take("tag").unwrap_or_else(|| "latest".into()),
        },
        "gha" => CacheLocation::GitHub(github(attributes)?),
        "inline" => CacheLocation::Inline,
        other => {
            return Err(format!(
                "the cache type {other:?} is not supported; use registry, local, gha or inline"
            ));
        }
    })
}

fn github(attributes: &mut Attributes) -> Parsed<GitHubCache> {
    if attributes.take("version").is_some_and(|version| version != "2") {
        return Err("only version 2 of GitHub's cache service is supported".into());
    }
    // The first two let BuildKit list entries in bulk. Our own settings limit the time of each request.
    for unused in ["repository", "ghtoken", "timeout"] {
        attributes.take(unused);
    }
    Ok(GitHubCache {
        url: attributes.take("url_v2").or(attributes.take("url")).unwrap_or_default(),
        token: attributes.take("token").unwrap_or_default(),
        scope: attributes.take("scope").unwrap_or_else(|| "buildkit".into()),
    })
}
