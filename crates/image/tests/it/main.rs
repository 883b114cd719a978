//! Layers, layouts and archives against GNU tar, umoci, skopeo and Docker.
#![allow(clippy::unwrap_used)]

mod fixture;
mod layout;
mod read;
mod specification;
mod tar_bytes;
mod write;
