//! Containers and volumes: their records in the store, running them, and reading what they wrote.
//!
//! ```text
//! containers/ID/      generated files of /etc, and the pipe through which `remove` stops it
//! volumes/NAME/data/  a volume, on the host's filesystem even where there is a pool
//! ```
//!
//! There is no daemon. A container runs for as long as the process that started it holds its lock,
//! so a record that says "running" beside a free lock is that of a process that was killed.

mod changes;
mod checkup;
mod commit;
mod container;
mod create;
mod diff;
mod environment;
mod error;
mod experiments;
pub mod measure;
mod mounts;
mod names;
mod remove;
mod space;
mod start;
mod view;
mod volumes;

use overply_store::{NamedLock, Store};

pub use checkup::Checkup;
pub use commit::Commit;
pub use container::{Container, State};
pub use create::RunOptions;
pub use diff::Difference;
pub use environment::read_env_file;
pub use error::{Error, NOT_STARTED, Result};
pub use mounts::{Mount, Source};
pub use space::{Pruned, Pruning, Share, Space};
pub use view::View;
pub use volumes::Volume;

/// The containers and volumes of one store.
#[derive(Clone, Copy)]
pub struct Containers<'a> {
    store: &'a Store,
}

impl<'a> Containers<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store }
    }

    /// Held briefly around whatever decides on names, on who uses a volume, or on what is running.
    fn lock_records(&self) -> Result<NamedLock> {
        Ok(self.store.lock("containers")?)
    }
}
