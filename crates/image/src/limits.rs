//! Bounds on untrusted images. Each lies well above real use. `overply_tree` bounds paths.

/// Bytes in a manifest or an index.
pub const MANIFEST_BYTES: u64 = 4 << 20;
/// Bytes in an image configuration, whose history holds whole RUN scripts.
pub const CONFIG_BYTES: u64 = 32 << 20;
/// Layers in one image.
pub const LAYERS: usize = 4096;
/// Manifests and indexes read in search of one image.
pub const INDEX_DOCUMENTS: usize = 32;
/// Bytes that describe one tar entry: long names, xattrs and a sparse map together.
pub const HEADER_BYTES: u64 = 2 << 20;
/// Entries in one layer or archive.
pub const ENTRIES: u64 = 10_000_000;
/// Bytes that one layer or archive unpacks to, holes included.
pub const UNPACKED_BYTES: u64 = 1 << 40;
/// Memory that an xz stream may ask for; `xz -9` needs 65 MiB. zstd's own limit is 128 MiB.
pub const XZ_MEMORY_BYTES: u64 = 256 << 20;
/// Files in an image archive.
pub const ARCHIVE_FILES: usize = 100_000;
