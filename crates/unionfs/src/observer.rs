//! Noting what programs learn of the parent's tree.
//!
//! The kernel answers much from its caches, but those start empty, and only replies fill them. It knows a name or
//! its absence only from LOOKUP, once READDIRPLUS is off, and a directory's names only from READDIR. Attributes,
//! link targets and contents it asks for only after a lookup, which therefore stands for them all. The one other
//! thing that a reply tells is whether a directory is empty, when it is to be removed or replaced.

use std::collections::{BTreeMap, HashMap};

use overply_tree::{Looks, TreePath};

use crate::ino::Ino;
use crate::table::Table;

/// Takes notes only if it was made with `is_on`.
pub(crate) struct Observer(Option<HashMap<Ino, Looks>>);

impl Observer {
    pub fn new(is_on: bool) -> Self {
        Self(is_on.then(HashMap::new))
    }

    pub fn look_up(&mut self, table: &Table, directory: Ino, name: &[u8]) {
        if let Some(looks) = self.looks(table, directory).filter(|looks| !looks.names.contains(name)) {
            looks.names.insert(name.into());
        }
    }

    pub fn list(&mut self, table: &Table, directory: Ino) {
        if let Some(looks) = self.looks(table, directory) {
            looks.is_listed = true;
        }
    }

    /// `directory` is in the table. One that this layer made says nothing about the parent.
    fn looks(&mut self, table: &Table, directory: Ino) -> Option<&mut Looks> {
        let all = self.0.as_mut()?;
        table.inodes.get(&directory)?.lower.as_ref()?;
        Some(all.entry(directory).or_default())
    }

    /// Ends the observing. The table never drops a directory of the parent.
    pub fn finish(&mut self, table: &Table) -> Option<BTreeMap<TreePath, Looks>> {
        self.0.take()?.into_iter().map(|(directory, looks)| Some((table.origin(directory)?, looks))).collect()
    }
}
