//! OCI and Docker media types, and the compression that they name.

use serde::{Deserialize, Serialize};
use strum_macros::{Display, EnumString};

use crate::Error;

pub const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const OCI_CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub const OCI_LAYER: &str = "application/vnd.oci.image.layer.v1.tar";
pub const OCI_LAYER_GZIP: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
pub const OCI_LAYER_ZSTD: &str = "application/vnd.oci.image.layer.v1.tar+zstd";
pub const DOCKER_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
pub const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
pub const DOCKER_CONFIG: &str = "application/vnd.docker.container.image.v1+json";
pub const DOCKER_LAYER: &str = "application/vnd.docker.image.rootfs.diff.tar";
/// OCI's and Docker's types for layers that may not be distributed.
const RESTRICTED_LAYERS: [&str; 2] = [
    "application/vnd.oci.image.layer.nondistributable.v1.tar",
    "application/vnd.docker.image.rootfs.foreign.diff.tar",
];

/// Every manifest and index type, for an `Accept` header.
pub const DOCUMENTS: [&str; 4] = [OCI_INDEX, OCI_MANIFEST, DOCKER_INDEX, DOCKER_MANIFEST];

pub fn is_index(media_type: &str) -> bool {
    matches!(media_type, OCI_INDEX | DOCKER_INDEX)
}

pub fn is_manifest(media_type: &str) -> bool {
    matches!(media_type, OCI_MANIFEST | DOCKER_MANIFEST)
}

/// Whose names an image's documents and layers go by. Some registries accept only Docker's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MediaTypes {
    #[default]
    Oci,
    Docker,
}

impl MediaTypes {
    pub fn index(self) -> &'static str {
        self.choose([OCI_INDEX, DOCKER_INDEX])
    }

    pub fn manifest(self) -> &'static str {
        self.choose([OCI_MANIFEST, DOCKER_MANIFEST])
    }

    pub fn config(self) -> &'static str {
        self.choose([OCI_CONFIG, DOCKER_CONFIG])
    }

    /// This family's name for a layer type. A layer that may not be distributed stays one.
    pub fn layer(self, media_type: &str) -> String {
        let is_restricted = RESTRICTED_LAYERS.iter().any(|family| media_type.starts_with(family));
        let family = self.choose(if is_restricted { RESTRICTED_LAYERS } else { [OCI_LAYER, DOCKER_LAYER] });
        match Compression::from_media_type(media_type) {
            None => media_type.to_owned(),
            Some(Compression::Uncompressed) => family.to_owned(),
            Some(compression) => format!("{family}{}{compression}", self.choose(["+", "."])),
        }
    }

    fn choose(self, [oci, docker]: [&'static str; 2]) -> &'static str {
        if self == Self::Oci { oci } else { docker }
    }
}

/// How a layer's tar is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive, parse_err_ty = Error, parse_err_fn = unknown)]
pub enum Compression {
    Uncompressed,
    #[default]
    Gzip,
    Zstd,
}

impl Compression {
    /// The OCI media type of a layer.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Uncompressed => OCI_LAYER,
            Self::Gzip => OCI_LAYER_GZIP,
            Self::Zstd => OCI_LAYER_ZSTD,
        }
    }

    /// `None` for anything but a filesystem layer.
    pub fn from_media_type(media_type: &str) -> Option<Self> {
        let mut families = [OCI_LAYER, DOCKER_LAYER].into_iter().chain(RESTRICTED_LAYERS);
        match families.find_map(|family| media_type.strip_prefix(family))? {
            "" => Some(Self::Uncompressed),
            "+gzip" | ".gzip" => Some(Self::Gzip),
            "+zstd" | ".zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Judges a blob by its first bytes; four are enough.
    pub fn sniff(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, 0x08, ..] => Self::Gzip,
            // The second form is a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::Uncompressed,
        }
    }
}

fn unknown(name: &str) -> Error {
    Error::InvalidCompression(name.to_owned())
}

crate::as_string::as_string!(Compression);
