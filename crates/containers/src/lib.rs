//! Containers and volumes: their records in the store, running them, and reading what they wrote.
//!
//! ```text
//! containers/ID/      generated files of /etc, a pipe that stops it, and a socket that pauses it
//! volumes/NAME/data/  a volume, on the host's filesystem even where there is a pool
//! ```
//!
//! There is no daemon. A container runs for as long as the process that started it holds its lock,
//! so a record that says "running" beside a free lock is that of a process that was killed.

mod changes;
mod checkup;
mod commit;
mod container;
mod containers;
mod create;
mod diff;
mod environment;
mod error;
mod experiments;
pub mod measure;
mod mounts;
mod names;
mod pause;
mod processes;
mod remove;
mod remove_volumes;
mod space;
mod start;
mod view;
mod volumes;

pub use checkup::Checkup;
pub use commit::Commit;
pub use container::{Container, State};
pub use containers::Containers;
pub use create::RunOptions;
pub use diff::Difference;
pub use environment::read_env_file;
pub use error::{Error, NOT_STARTED, Result};
pub use mounts::{Mount, Source};
pub use space::{Prunable, Pruned, Pruning, Share, Space};
pub use view::View;
pub use volumes::Volume;
