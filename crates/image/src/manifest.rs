//! Descriptors, manifests and indexes, in their OCI and Docker forms.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::digest::other_algorithm;
use crate::json::{self, is_default, nullable};
use crate::{Digest, Error, MediaTypes, Platform, Result, limits, media_type};

/// Keys of annotations.
pub mod annotation {
    /// An image's tag within a layout.
    pub const REF_NAME: &str = "org.opencontainers.image.ref.name";
    /// An image's full reference.
    pub const IMAGE_NAME: &str = "io.containerd.image.name";
    /// What an entry of an index is, if not an image.
    pub const REFERENCE_TYPE: &str = "vnd.docker.reference.type";
    /// The manifest that such an entry is about.
    pub const REFERENCE_DIGEST: &str = "vnd.docker.reference.digest";
    /// What kind of statement a layer of an attestation is.
    pub const PREDICATE_TYPE: &str = "in-toto.io/predicate-type";
}

/// A pointer to a blob.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub urls: Vec<String>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub platform: Option<Platform>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifact_type: Option<String>,
}

impl Descriptor {
    pub fn new(media_type: &str, digest: Digest, size: u64) -> Self {
        Self {
            media_type: media_type.to_owned(),
            digest,
            size,
            urls: Vec::new(),
            annotations: BTreeMap::new(),
            platform: None,
            artifact_type: None,
        }
    }

    pub fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self::new(media_type, Digest::of(bytes), bytes.len() as u64)
    }

    /// False for attestations, artifacts and unknown types.
    pub(crate) fn may_be_image(&self) -> bool {
        let kind = self.artifact_type.as_deref().unwrap_or_default();
        media_type::DOCUMENTS.contains(&self.media_type.as_str())
            && matches!(kind, "" | media_type::OCI_CONFIG | media_type::DOCKER_CONFIG)
            && self.platform.as_ref().is_none_or(|platform| platform.os != "unknown")
    }
}

/// One image's configuration and layers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub schema_version: u32,
    /// Filled in by `parse` where the document leaves it out.
    #[serde(default)]
    pub media_type: String,
    pub config: Descriptor,
    #[serde(default, deserialize_with = "nullable")]
    pub layers: Vec<Descriptor>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

impl Manifest {
    pub fn new(config: Descriptor, layers: Vec<Descriptor>) -> Self {
        let media_type = media_type::OCI_MANIFEST.to_owned();
        Self { schema_version: 2, media_type, config, layers, annotations: BTreeMap::new() }
    }

    /// The same blobs under the names of `types`. A configuration that is not an image's keeps its type.
    pub fn with_types(mut self, types: MediaTypes) -> Self {
        self.media_type = types.manifest().to_owned();
        if matches!(self.config.media_type.as_str(), media_type::OCI_CONFIG | media_type::DOCKER_CONFIG) {
            self.config.media_type = types.config().to_owned();
        }
        self.layers.iter_mut().for_each(|layer| layer.media_type = types.layer(&layer.media_type));
        self
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match Document::parse(bytes)? {
            Document::Manifest(manifest) => Ok(*manifest),
            Document::Index(_) => Err(Error::Invalid { what: "manifest", reason: "it is an index".into() }),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        json::to_bytes(self)
    }
}

/// A list of manifests: one per platform, or one per name at the top of a layout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    pub schema_version: u32,
    /// Filled in by `parse` where the document leaves it out.
    #[serde(default)]
    pub media_type: String,
    /// Without the entries whose digests are not SHA-256.
    #[serde(default, deserialize_with = "readable_entries")]
    pub manifests: Vec<Descriptor>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

/// An entry of another algorithm is an error only where it leaves nothing to choose.
fn readable_entries<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Descriptor>, D::Error> {
    let mut entries: Vec<Value> = nullable(deserializer)?;
    let is_sha256 = |entry: &Value| entry["digest"].as_str().and_then(other_algorithm).is_none();
    if entries.iter().any(is_sha256) {
        entries.retain(is_sha256);
    }
    entries
        .into_iter()
        .map(|entry| Descriptor::deserialize(entry).map_err(serde::de::Error::custom))
        .collect()
}

impl Index {
    pub fn new(manifests: Vec<Descriptor>) -> Self {
        let media_type = media_type::OCI_INDEX.to_owned();
        Self { schema_version: 2, media_type, manifests, annotations: BTreeMap::new() }
    }

    /// The index of one image's platforms. It is Docker's list if their manifests are all Docker's.
    pub fn joining(manifests: Vec<Descriptor>) -> Self {
        let is_docker = manifests.iter().all(|entry| entry.media_type == media_type::DOCKER_MANIFEST);
        let types = if is_docker { MediaTypes::Docker } else { MediaTypes::Oci };
        Self { media_type: types.index().to_owned(), ..Self::new(manifests) }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match Document::parse(bytes)? {
            Document::Index(index) => Ok(index),
            Document::Manifest(_) => Err(Error::Invalid { what: "index", reason: "it is a manifest".into() }),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        json::to_bytes(self)
    }

    /// The entries that may be images.
    pub fn images(&self) -> impl Iterator<Item = &Descriptor> {
        self.manifests.iter().filter(|entry| entry.may_be_image())
    }

    /// The first of the entries that suit `platform` best. One that states no platform comes last.
    pub fn select(&self, platform: &Platform) -> Result<&Descriptor> {
        self.ranked(platform).first().copied().ok_or_else(|| Error::NoPlatform {
            wanted: platform.to_string(),
            available: self.platforms().collect(),
        })
    }

    /// The entries that may suit `platform`, the best first.
    pub(crate) fn ranked(&self, platform: &Platform) -> Vec<&Descriptor> {
        let distance = |entry: &Descriptor| match &entry.platform {
            Some(own) if own.os_features.iter().any(|needed| !platform.os_features.contains(needed)) => None,
            Some(own) => platform.distance(own),
            None => Some(u32::MAX),
        };
        let mut suitable: Vec<&Descriptor> =
            self.images().filter(|entry| distance(entry).is_some()).collect();
        suitable.sort_by_cached_key(|entry| distance(entry));
        suitable
    }

    pub(crate) fn platforms(&self) -> impl Iterator<Item = String> {
        let describe = |own: &Platform| match &own.os_features[..] {
            [] => own.to_string(),
            features => format!("{own} with {}", features.join(" and ")),
        };
        self.images().filter_map(move |entry| entry.platform.as_ref().map(describe))
    }
}

/// Whatever a tag or a digest leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Document {
    Manifest(Box<Manifest>),
    Index(Index),
}

impl Document {
    /// Tells the two apart by content, and refuses a document that could be read as either.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Shape {
            schema_version: u32,
            media_type: Option<String>,
            config: Option<IgnoredAny>,
            layers: Option<IgnoredAny>,
            manifests: Option<IgnoredAny>,
        }
        let invalid = |reason| Err(Error::Invalid { what: "manifest", reason });
        let shape: Shape = json::parse("manifest", bytes, limits::MANIFEST_BYTES)?;
        if shape.schema_version != 2 {
            return invalid(format!("schema version {} is not supported, only 2", shape.schema_version));
        }
        if (shape.config.is_some() || shape.layers.is_some()) && shape.manifests.is_some() {
            return invalid("it has the fields of both a manifest and an index".into());
        }
        let implied = if shape.config.is_some() { media_type::OCI_MANIFEST } else { media_type::OCI_INDEX };
        let media_type = shape.media_type.filter(|text| !text.is_empty()).unwrap_or_else(|| implied.into());
        if media_type::is_index(&media_type) {
            Ok(Self::Index(Index { media_type, ..json::parse("index", bytes, limits::MANIFEST_BYTES)? }))
        } else if media_type::is_manifest(&media_type) {
            let manifest = json::parse("manifest", bytes, limits::MANIFEST_BYTES)?;
            Ok(Self::Manifest(Box::new(Manifest { media_type, ..manifest })))
        } else {
            Err(Error::UnsupportedMediaType { what: "manifest", media_type })
        }
    }

    pub fn media_type(&self) -> &str {
        match self {
            Self::Manifest(manifest) => &manifest.media_type,
            Self::Index(index) => &index.media_type,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selection_prefers_exact_platforms_and_skips_attestations() {
        let entry = |text: &str| Descriptor {
            platform: Some(Platform::parse(text).unwrap()),
            ..Descriptor::of(media_type::OCI_MANIFEST, text.as_bytes())
        };
        let index = Index::new(["unknown/unknown", "linux/arm/v6", "linux/arm/v7"].map(entry).to_vec());
        let index = Index::parse(&index.to_bytes()).unwrap();
        assert_eq!(index.select(&"linux/arm".parse().unwrap()).unwrap(), &entry("linux/arm/v7"));
        let error = index.select(&"linux/s390x".parse().unwrap()).unwrap_err();
        assert_eq!(error.to_string(), "no image for linux/s390x; available: linux/arm/v6, linux/arm/v7");
    }

    #[test]
    fn doubtful_documents_are_refused() {
        for (text, fault) in [
            (r#"{"schemaVersion":1}"#, "schema version 1"),
            (r#"{"schemaVersion":2,"config":{},"manifests":[]}"#, "both"),
            (r#"{"schemaVersion":2,"layers":[],"manifests":[]}"#, "both"),
            (r#"{"schemaVersion":2,"mediaType":"text/plain"}"#, "text/plain"),
            (&" ".repeat(5 << 20), "limit"),
        ] {
            assert!(Document::parse(text.as_bytes()).unwrap_err().to_string().contains(fault), "{fault}");
        }
    }
}
