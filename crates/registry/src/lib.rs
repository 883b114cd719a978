//! Everything that Overply fetches or sends: registries, URLs, git repositories and a running Docker.
//!
//! A [`Client`] resolves references to lazy images, pushes images and downloads URLs. All calls block.
//! Credentials go only to the server that they were saved for and to the token server that it names.

mod actions_cache;
mod auth;
mod client;
mod credentials;
mod daemon;
mod download;
mod endpoint;
mod error;
mod git;
mod hosts;
mod http;
mod progress;
mod pull;
mod push;
mod settings;
mod tags;
mod url;

pub use actions_cache::ActionsCache;
pub use client::{Client, ManifestCache};
pub use credentials::SavedIn;
pub use daemon::Daemon;
pub use download::Download;
pub use error::{Error, Result};
pub use git::{GitSecret, GitSource};
pub use http::basic_authorization;
pub use progress::{Transfer, TransferState};
pub use pull::{Fetched, Resolved};
pub use settings::{Access, Settings, registry_name};
