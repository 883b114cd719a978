//! The contract of a way to present a root filesystem.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use overply_tree::{Effect, Looks, Tree, TreePath};

use crate::format::Upper;
use crate::{Format, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// `fsync` may do nothing: the layer is sealed or thrown away when the process ends.
    Volatile,
    Durable,
}

pub(crate) trait Mounter {
    /// Of the layers that it writes.
    fn format(&self) -> Format;

    /// How many lower layers one mount takes, each plain or in its own format. `None` if it reads only
    /// trees, and so serves any snapshot.
    fn max_lowers(&self) -> Option<usize>;

    /// Why it does not work on this host, found by mounting the empty layer `trial`.
    fn obstacle(&self, trial: &Upper) -> Result<Option<String>>;

    /// `lowers` are the directories of the snapshots beneath, from the top down.
    fn mount(
        &self,
        upper: &Upper,
        lowers: Vec<PathBuf>,
        root: &Path,
        durability: Durability,
    ) -> Result<Box<dyn Mount>>;
}

/// Unmounted when dropped.
pub(crate) trait Mount: Send + Sync {
    /// False once someone else has unmounted it.
    fn is_alive(&self) -> bool;

    /// Has the kernel hand over what shared mappings hold, where reading the layer would miss it.
    fn write_out(&self) -> std::io::Result<()> {
        Ok(())
    }

    fn observations(&self) -> Option<BTreeMap<TreePath, Looks>> {
        None
    }

    /// Unmounts. One that keeps the tree in memory gives it.
    fn finish(self: Box<Self>) -> Result<Option<(Tree, Vec<Effect>)>>;

    /// The same, for a layer that becomes a snapshot.
    fn seal(self: Box<Self>) -> Result<Option<(Tree, Vec<Effect>)>> {
        self.finish()
    }
}
