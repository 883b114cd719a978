//! Bounds on untrusted images. Each lies well above real use. `overply_tree` bounds paths.

use crate::{Error, Result};

/// Bytes in a manifest or an index.
pub const MANIFEST_BYTES: u64 = 4 << 20;
/// Bytes in an image configuration, whose history holds whole RUN scripts.
pub const CONFIG_BYTES: u64 = 32 << 20;
/// Values in one JSON document. Each takes far more memory than its text.
pub const JSON_VALUES: u64 = 250_000;
/// Bytes in the manifests and configurations of one layout or archive together.
pub const LAYOUT_DOCUMENT_BYTES: u64 = 64 << 20;
/// Values in the same documents.
pub const LAYOUT_JSON_VALUES: u64 = 1_000_000;
/// Layers in one image.
pub const LAYERS: u64 = 4096;
/// Manifests and indexes read in search of one image.
pub const INDEX_DOCUMENTS: u64 = 32;
/// Bytes that describe one tar entry: long names, xattrs and a sparse map together.
pub const HEADER_BYTES: u64 = 2 << 20;
/// Entries in one layer or archive. Unpacking holds them all in memory, at about 220 bytes each.
pub const ENTRIES: u64 = 2_000_000;
/// Bytes of paths, link targets and xattrs in one layer or archive, which unpacking keeps in memory.
pub const NAME_BYTES: u64 = 512 << 20;
/// Bytes that one layer or archive unpacks to, holes included.
pub const UNPACKED_BYTES: u64 = 1 << 40;
/// Bytes of holes in a file that goes into a new layer.
pub const HOLE_BYTES: u64 = 128_000_000_000;
/// Memory that an xz stream may ask for; `xz -9` needs 65 MiB. zstd's own limit is 128 MiB.
pub const XZ_MEMORY_BYTES: u64 = 256 << 20;
/// Files in an image archive.
pub const ARCHIVE_FILES: u64 = 100_000;

/// Refuses an `amount` above `limit`.
pub fn check(what: &'static str, amount: u64, limit: u64, unit: &'static str) -> Result<()> {
    if amount > limit { Err(Error::OverLimit { what, limit, unit }) } else { Ok(()) }
}
