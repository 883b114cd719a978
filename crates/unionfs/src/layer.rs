//! What a mount is made from.

use std::io::ErrorKind;
use std::path::PathBuf;

use overply_tree::{LayerId, Tree};

use crate::data_file::DATA_FILE;
use crate::export::export;
use crate::journal::{JOURNAL_FILE, replay};
use crate::{Outcome, UnionError};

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
}

impl Layer {
    /// What the layer holds now, whether or not it is mounted. Writes nothing.
    pub fn read(&self) -> Result<Outcome, UnionError> {
        let (mut table, _) = replay(&self.parent, &self.directory)?;
        // After a power cut the journal may be ahead of data that nobody had synced. A mount shows zeros there.
        let path = self.directory.join(DATA_FILE);
        table.forget_data_from(match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            other => other.map_err(UnionError::io("measure", &path))?.len(),
        });
        export(&table, self)
    }

    /// For a layer whose finished tree is kept elsewhere, and that will not be mounted again.
    pub fn discard_journal(&self) -> Result<(), UnionError> {
        let path = self.directory.join(JOURNAL_FILE);
        std::fs::remove_file(&path).map_err(UnionError::io("remove", &path))
    }
}
