//! What a mount is made from.

use std::path::PathBuf;

use overply_tree::{LayerId, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Nothing is synced, so the layer survives its process but not a crash of the machine.
    Volatile,
    /// `fsync` reaches the disk.
    Durable,
}

/// A writable layer over a tree.
#[derive(Clone, Debug)]
pub struct Layer {
    /// A layer is valid only over the tree that it began on.
    pub parent: Tree,
    /// The `layer` in each `Location` that points into `directory`.
    pub id: LayerId,
    /// An existing directory for this layer alone. A mount continues from what it holds.
    pub directory: PathBuf,
    /// The directories of the layers that made `parent`, newest first. Only those that this crate sealed matter.
    pub below: Vec<PathBuf>,
}
