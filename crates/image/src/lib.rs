//! Container images as values, and the formats in which they are stored.
//!
//! An [`Image`] is a manifest, a configuration and a [`BlobSource`] that can open its layers, so an
//! image from any source can go to any sink.

mod blob;
mod config;
mod digest;
mod error;
mod image;
mod json;
pub mod limits;
mod manifest;
pub mod media_type;
mod platform;
mod reference;

pub use blob::{BlobReader, BlobSource, FileRange, MemoryBlobs, read_document};
pub use config::{ContainerConfig, Empty, Healthcheck, History, ImageConfig, RootFs};
pub use digest::{Digest, Hasher, VerifyingReader, chain_id, chain_ids};
pub use error::{Error, Result};
pub use image::Image;
pub use manifest::{Descriptor, Document, Index, Manifest, annotation};
pub use media_type::Compression;
pub use platform::Platform;
pub use reference::Reference;
