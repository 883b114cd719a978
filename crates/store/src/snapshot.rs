//! An immutable filesystem.

use std::sync::Arc;

use overply_tree::Tree;

use crate::content::OpenLayers;
use crate::{Result, SnapshotId};

/// The default is the empty filesystem, which has no id.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    id: Option<SnapshotId>,
    tree: Tree,
}

impl Snapshot {
    pub(crate) fn read(layers: &Arc<OpenLayers>, id: Option<SnapshotId>) -> Result<Self> {
        let tree = id.map(|id| overply_tree::read_index(layers.clone(), id.layer())).transpose()?;
        Ok(Self { id, tree: tree.unwrap_or_default() })
    }

    pub fn id(&self) -> Option<SnapshotId> {
        self.id
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }
}
