//! What a mount is made from.

use std::path::PathBuf;

use overply_tree::{LayerId, Tree};

use crate::export::export;
use crate::journal::replay;
use crate::{Outcome, UnionError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// For a build step. It starts empty, syncs nothing, and is lost unless it is finished.
    Volatile,
    /// For a container. It continues from what its directory holds, and `fsync` reaches the disk.
    Durable,
}

/// A writable layer over a tree.
#[derive(Clone, Debug)]
pub struct Layer {
    /// A durable layer is valid only over the tree that it began on.
    pub parent: Tree,
    /// The `layer` in each `Location` that points into `directory`.
    pub id: LayerId,
    /// An existing directory for this layer alone.
    pub directory: PathBuf,
}

impl Layer {
    /// What a durable layer holds now, whether or not it is mounted. Writes nothing.
    pub fn read(&self) -> Result<Outcome, UnionError> {
        export(&replay(&self.parent, &self.directory)?.0, self)
    }
}
