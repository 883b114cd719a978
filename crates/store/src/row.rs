//! What the database knows of a snapshot.

use crate::SnapshotId;

/// How a layer's `fs` directory lies on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An OverlayFS layer with whole files.
    Plain,
    /// An OverlayFS layer that may have redirects and metadata-only copies.
    Redirect,
    /// Data files that only the index makes sense of or, while the layer is writable, its journal.
    Packed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SnapshotRow {
    pub id: SnapshotId,
    /// The index and the contents may point into this snapshot and its ancestors.
    pub parent: Option<SnapshotId>,
    /// The next lower layer in a mount: the parent, or for a flattened snapshot one of its ancestors. For a
    /// graft it is any other snapshot, and the index and the contents may point into that too.
    pub stacks_on: Option<SnapshotId>,
    pub format: Format,
    /// Not sealed, and so without an index.
    pub is_writable: bool,
    pub bytes: u64,
}

impl SnapshotRow {
    pub fn new(id: SnapshotId, parent: Option<SnapshotId>, format: Format, bytes: u64) -> Self {
        Self { id, parent, stacks_on: parent, format, is_writable: false, bytes }
    }

    /// The snapshots that it needs directly.
    pub fn needs(&self) -> impl Iterator<Item = SnapshotId> + use<> {
        self.parent.into_iter().chain(self.stacks_on.filter(|_| self.stacks_on != self.parent))
    }
}
