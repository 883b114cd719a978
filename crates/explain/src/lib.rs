//! Finds what layers cost in any builder's image, and what a container has copied, and what a running Docker's
//! settings cost. Only the last writes anything. The reports serialise to the JSON that the commands print.

pub mod container;
pub mod docker;
mod error;
mod html;
pub mod image;
mod paths;

pub use error::{Error, Result};
pub use html::render_html;
