//! Builds a Dockerfile: runs the steps of its plan, or finds them in the cache, and exports the result.
//!
//! ```text
//! session ─→ sources ─→ stages ─→ job ─→ copy, workdir, run ─→ state ─→ export ─→ output
//!                                  ↕                     ↓
//!                    key ─→ cache ←─ shared_cache     executor ←─ container, in_place
//! ```
//!
//! A front end calls [`Session::build`], and an engine implements [`Executor`]. Nothing here prints:
//! whatever a user should see is an [`Event`].

mod ahead;
mod attributes;
mod base_image;
mod build;
mod cache;
mod caller;
mod container;
mod copy;
mod deferred;
mod error;
mod events;
mod executor;
mod export;
mod in_place;
mod inbox;
mod job;
mod key;
mod mounted;
mod options;
mod originals;
mod outline;
mod output;
mod owner;
mod provenance;
mod reader;
mod records;
mod reuse;
mod run;
mod services;
mod session;
mod shared_cache;
mod sources;
mod stages;
mod state;
mod workdir;

pub use overply_runtime::{Cancel, Stream};
pub use overply_store::Recoding;

pub use crate::attributes::{Attributes, Parsed, extra_host, remote_context};
pub use crate::caller::{Caller, DirectorySender, LentImages, SentDirectory, SentLayout};
pub use crate::container::ContainerExecutor;
pub use crate::error::{BuildError, Result};
pub use crate::events::{Event, StepPlace};
pub use crate::executor::{Console, Executor, Mount, MountSource, Process, Ran};
pub use crate::export::BuiltImage;
pub use crate::in_place::{IMAGE_DIRECTORY, IN_PLACE_DIRECTORY, InPlaceExecutor};
pub use crate::inbox::{Arriving, Inbox};
pub use crate::options::{
    BuildOptions, CacheExport, CacheLocation, ContextLocation, DOCKERFILE_NAMES, DockerfileSource,
    GitHubCache, Layering, NamedContext, Output, Provenance, Target, boolean,
};
pub use crate::output::Built;
pub use crate::session::Session;
pub use crate::sources::Browser;

/// Trees are walked by recursion, up to the limit on their depth.
pub const STACK_BYTES: usize = 16 << 20;
