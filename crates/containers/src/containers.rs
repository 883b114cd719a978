//! The type on which the other modules hang their parts of the interface.

use overply_store::{NamedLock, Store};

use crate::Result;

/// The containers and volumes of one store.
#[derive(Clone, Copy)]
pub struct Containers<'a> {
    pub(crate) store: &'a Store,
}

impl<'a> Containers<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store }
    }

    /// Held briefly around whatever decides on names, on who uses a volume, or on what is running.
    /// Files are never deleted under it: that can take minutes.
    pub(crate) fn lock_records(&self) -> Result<NamedLock> {
        Ok(self.store.lock("containers")?)
    }
}
