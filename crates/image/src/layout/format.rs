//! The names of a layout's files, its version, and the bound on its documents.

use super::files::Files;
use crate::{Digest, Error, Result, json, limits};

pub(super) const MARKER_FILE: &str = "oci-layout";
pub(super) const MARKER: &[u8] = br#"{"imageLayoutVersion":"1.0.0"}"#;
pub(super) const INDEX_FILE: &str = "index.json";
pub(super) const DOCKER_FILE: &str = "manifest.json";
pub(super) const BLOBS: &str = "blobs/sha256/";

pub(super) fn blob_name(digest: Digest) -> String {
    format!("{BLOBS}{}", digest.hex())
}

/// Like skopeo, this does without the marker, but not with one of another major version.
pub(super) fn check_version(files: &Files) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Marker {
        #[serde(rename = "imageLayoutVersion")]
        version: String,
    }
    if !files.contains(MARKER_FILE) {
        return Ok(());
    }
    let bytes = files.read(MARKER_FILE, MARKER_FILE, limits::MANIFEST_BYTES)?;
    let Marker { version } = json::parse(MARKER_FILE, &bytes, limits::MANIFEST_BYTES)?;
    if version.starts_with("1.") {
        return Ok(());
    }
    Err(Error::Invalid { what: MARKER_FILE, reason: format!("version {version:?} is not supported, only 1") })
}

/// Many small entries may point at one large document, which each of them has parsed anew.
#[derive(Default)]
pub(super) struct DocumentBudget {
    bytes: u64,
    values: u64,
}

impl DocumentBudget {
    pub(super) fn spend_on(&mut self, document: &[u8]) -> Result<()> {
        self.spend(document.len() as u64, json::count_values(document) as u64)
    }

    pub(super) fn spend(&mut self, bytes: u64, values: u64) -> Result<()> {
        const WHAT: &str = "the sum of its manifests and configurations";
        (self.bytes, self.values) = (self.bytes + bytes, self.values + values);
        limits::check(WHAT, self.bytes, limits::LAYOUT_DOCUMENT_BYTES, "bytes")?;
        limits::check(WHAT, self.values, limits::LAYOUT_JSON_VALUES, "JSON values")
    }
}
