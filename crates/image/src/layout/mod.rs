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
mod format;
mod read;
mod sweep;
mod write;

pub use archive::{save_archive, write_archive, write_archive_without};
pub use export::Export;
pub use read::Layout;
pub use sweep::{BlobLock, sweep_layout};
pub use write::{LayoutWriter, write_layout};
