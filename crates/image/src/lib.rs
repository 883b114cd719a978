//! Container images as values, and the formats in which they are stored.
//!
//! An [`Image`] is a manifest, a configuration and a [`BlobSource`] that can open its layers, so an
//! image from any source can go to any sink. [`layer`] reads and writes the layers' tars; [`Layout`],
//! [`write_layout`] and [`write_archive`] keep images in files.

mod annotate;
mod as_string;
mod atomic_file;
mod attestation;
mod blob;
mod config;
mod decompress;
mod digest;
mod error;
mod fill;
mod image;
mod json;
pub mod layer;
mod layout;
pub mod limits;
mod loose;
mod manifest;
pub mod media_type;
mod platform;
mod reference;
mod search;
mod tar;
mod verify;

pub use annotate::{Annotation, AnnotationPlace};
pub use atomic_file::AtomicFile;
pub use attestation::Attestation;
pub use blob::{BlobReader, BlobSource, FileRange, MemoryBlobs, copy_blob, read_document};
pub use config::{ContainerConfig, Empty, Healthcheck, History, ImageConfig, RootFs};
pub use decompress::{decompress, is_archive};
pub use digest::{Digest, DigestError, Hasher, chain_id, chain_ids};
pub use error::{Error, Result};
pub use image::Image;
pub use layout::{
    BlobLock, Export, Layout, LayoutWriter, save_archive, sweep_layout, write_archive, write_archive_without,
    write_layout,
};
pub use manifest::{Descriptor, Document, Index, Manifest, annotation};
pub use media_type::{Compression, MediaTypes};
pub use platform::Platform;
pub use reference::Reference;
pub use verify::VerifyingReader;
