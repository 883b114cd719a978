//! BuildKit's control API in front of a [`Session`], for buildx, Compose and `buildctl`.
//!
//! ```text
//! server ─→ control, gateway ─→ solves ─→ job ─→ options, outputs ─→ client
//!                                          ↓
//!                                  progress, failure
//! ```
//!
//! One thread runs all connections. Each build has a thread of its own, which blocks on its calls to the client.

mod address;
mod client;
mod connection;
mod control;
mod directory;
mod failure;
mod gateway;
mod job;
mod llb;
mod options;
mod outputs;
mod progress;
mod server;
mod solve;
mod space;
mod wire;

use overply_builder::Session;
use overply_store::Store;

pub use crate::address::{Address, ServeError, TlsFiles};
pub use crate::server::serve;

/// What the builds of all clients run on.
pub struct Worker {
    pub session: Session,
    pub store: Store,
    /// The bytes past which the store's cache is cut back after a build.
    pub cache_limit: u64,
    /// For every build: clients have no way to ask for it.
    pub reuse_steps: bool,
}
