//! The names in a directory: those of the parent's tree, less the removed, plus the added.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use overply_tree::{Directory, TreeError};

use crate::inode::Ino;

/// Every name has a position that it keeps, so a listing can be resumed while the directory changes.
#[derive(Default)]
pub(crate) struct Listing {
    pub parent: Ino,
    pub lower: Directory,
    /// The inode number of the first lower name, once they have numbers. The others follow it.
    pub first: Option<Ino>,
    /// Positions in `lower`.
    pub removed: HashSet<usize>,
    pub added: BTreeMap<usize, (Arc<[u8]>, Ino)>,
    positions: HashMap<Arc<[u8]>, usize>,
    ever_added: usize,
    /// Added less removed.
    pub subdirectories: i64,
}

impl Listing {
    pub fn over(lower: Directory, parent: Ino) -> Self {
        Self { parent, lower, ..Self::default() }
    }

    fn lower_position(&self, name: &[u8]) -> Result<Option<usize>, TreeError> {
        let position = self.lower.children()?.binary_search_by(|child| (*child.name).cmp(name));
        Ok(position.ok().filter(|position| !self.removed.contains(position)))
    }

    fn lower_ino(&self, position: usize) -> Option<Ino> {
        Some(self.first? + position as Ino)
    }

    pub fn get(&self, name: &[u8]) -> Result<Option<Ino>, TreeError> {
        Ok(match self.positions.get(name) {
            Some(position) => self.added.get(position).map(|&(_, ino)| ino),
            None => self.lower_position(name)?.and_then(|position| self.lower_ino(position)),
        })
    }

    pub fn is_empty(&self) -> Result<bool, TreeError> {
        Ok(self.added.is_empty() && self.removed.len() == self.lower.children()?.len())
    }

    /// `name` must be free.
    pub fn add(&mut self, name: &[u8], ino: Ino) -> Result<(), TreeError> {
        let position = self.lower.children()?.len() + self.ever_added;
        self.ever_added += 1;
        let name = Arc::<[u8]>::from(name);
        self.positions.insert(name.clone(), position);
        self.added.insert(position, (name, ino));
        Ok(())
    }

    pub fn remove(&mut self, name: &[u8]) -> Result<Option<Ino>, TreeError> {
        if let Some(position) = self.positions.remove(name) {
            return Ok(self.added.remove(&position).map(|(_, ino)| ino));
        }
        let Some(position) = self.lower_position(name)? else { return Ok(None) };
        self.removed.insert(position);
        Ok(self.lower_ino(position))
    }

    /// The position, name and inode of each entry at or after `from`.
    pub fn entries(&self, from: usize) -> Result<impl Iterator<Item = (usize, &[u8], Ino)>, TreeError> {
        let lower = self.lower.children()?.iter().enumerate().skip(from);
        Ok(lower
            .filter(|(position, _)| !self.removed.contains(position))
            .filter_map(|(position, child)| Some((position, &*child.name, self.lower_ino(position)?)))
            .chain(self.added.range(from..).map(|(&position, (name, ino))| (position, &**name, *ino))))
    }
}
