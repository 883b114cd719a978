//! What every part of one build works with.

use overply_registry::Client;
use overply_runtime::Cancel;
use overply_store::Store;

use crate::events::Reporter;
use crate::{BuildError, Result};

pub(crate) struct Services {
    /// With this build's own lease and publish queue.
    pub store: Store,
    pub registry: Client,
    pub cancel: Cancel,
    pub reporter: Reporter,
}

impl Services {
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(BuildError::Cancelled) } else { Ok(()) }
    }
}
