//! What the tests of every crate share: base images, real servers and independent tools to compare with.
//!
//! It depends on no other Overply crate, so it can judge all of them. Set-up that fails panics,
//! which fails the test that asked for it.
#![allow(clippy::expect_used, clippy::panic)]

mod base;
mod command;
mod digest;
mod docker;
mod git;
mod http;
mod listing;
mod random;
mod registry;
mod requirement;
mod server;
mod unpack;

pub use base::{BaseImage, install_program};
pub use command::stdout_of;
pub use docker::Docker;
pub use git::GitServer;
pub use http::{HttpReply, HttpRequest, HttpServer};
pub use listing::{Kind, Listing, Node};
pub use random::{Random, seeds};
pub use registry::{Registry, RegistryOptions};
pub use requirement::{Need, find_program, require, require_that};
pub use unpack::Unpacked;
