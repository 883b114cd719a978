//! Finds what layers cost in any builder's image, and what a Docker or Podman container has copied.
//! It only reads. The reports serialise to the JSON that `overply explain --json` prints.

pub mod container;
mod error;
mod html;
pub mod image;
mod paths;

pub use error::{Error, Result};
pub use html::render_html;
