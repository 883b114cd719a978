//! Bounds on untrusted images. Each lies well above real use.

/// Bytes in a manifest or an index.
pub const MANIFEST_BYTES: u64 = 4 << 20;
/// Bytes in an image configuration, whose history holds whole RUN scripts.
pub const CONFIG_BYTES: u64 = 32 << 20;
/// Layers in one image.
pub const LAYERS: usize = 4096;
/// Manifests and indexes read in search of one image.
pub const INDEX_DOCUMENTS: usize = 32;
