//! Images in files: OCI layout directories, OCI archives and `docker save` archives.
//!
//! ```text
//! oci-layout             marks the format
//! index.json             one descriptor per name
//! blobs/sha256/HEX       manifests, indexes, configurations and layers
//! manifest.json          archives only: the same images, for `docker load`
//! ```

mod archive;
mod docker;
mod export;
mod files;
mod read;
mod write;

pub use archive::{save_archive, write_archive};
pub use export::Export;
pub use read::Layout;
pub use write::{LayoutWriter, write_layout};

use self::files::Files;
use crate::{Digest, Error, Result, json, limits};

const MARKER_FILE: &str = "oci-layout";
const MARKER: &[u8] = br#"{"imageLayoutVersion":"1.0.0"}"#;
const INDEX_FILE: &str = "index.json";
const DOCKER_FILE: &str = "manifest.json";
const BLOBS: &str = "blobs/sha256/";

fn blob_name(digest: Digest) -> String {
    format!("{BLOBS}{}", digest.hex())
}

/// Like skopeo, this does without the marker, but not with one of another major version.
fn check_version(files: &Files) -> Result<()> {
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
struct DocumentBudget {
    bytes: u64,
    values: u64,
}

impl DocumentBudget {
    fn spend_on(&mut self, document: &[u8]) -> Result<()> {
        self.spend(document.len() as u64, json::count_values(document) as u64)
    }

    fn spend(&mut self, bytes: u64, values: u64) -> Result<()> {
        const WHAT: &str = "the sum of its manifests and configurations";
        (self.bytes, self.values) = (self.bytes + bytes, self.values + values);
        limits::check(WHAT, self.bytes, limits::LAYOUT_DOCUMENT_BYTES, "bytes")?;
        limits::check(WHAT, self.values, limits::LAYOUT_JSON_VALUES, "JSON values")
    }
}
