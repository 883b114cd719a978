//! The names in a directory: those of the parent's tree, less the removed, plus the added.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use overply_tree::{Directory, TreeError};

use crate::ino::Ino;

/// Every name has a position that it keeps, so a listing can be resumed while the directory changes.
/// Added names come first, the newest at the front. So a listing never reaches a name that is younger than
/// itself, and a program that makes a file for each one that it finds comes to an end.
#[derive(Default)]
pub(crate) struct Listing {
    pub parent: Ino,
    pub lower: Directory,
    /// The inode number of the first lower name, once they have numbers. The others follow it.
    pub first: Option<Ino>,
    /// Positions in `lower`.
    pub removed: HashSet<usize>,
    /// By position. One that lies in `lower` has taken the place of a removed name.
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

    pub fn position(&self, name: &[u8]) -> Result<Option<usize>, TreeError> {
        self.positions.get(name).map_or_else(|| self.lower_position(name), |&position| Ok(Some(position)))
    }

    /// Gives an added name the position that it had before it was replaced, so that no listing misses it.
    pub fn restore_position(&mut self, name: &[u8], position: usize) {
        if let Some(current) = self.positions.get_mut(name)
            && let Some(entry) = self.added.remove(current)
        {
            *current = position;
            self.added.insert(position, entry);
        }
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

    /// The position, name and inode of each entry that follows the one at `after`, or of all.
    pub fn entries(
        &self,
        after: Option<usize>,
    ) -> Result<impl Iterator<Item = (usize, &[u8], Ino)>, TreeError> {
        let lower = self.lower.children()?;
        let (newer_end, lower_start) = match after {
            Some(position) if position < lower.len() => (lower.len(), position + 1),
            _ => (after.unwrap_or(usize::MAX), 0),
        };
        let newer = self.added.range(lower.len()..newer_end).rev();
        let newer = newer.map(|(&position, (name, ino))| (position, &**name, *ino));
        Ok(newer.chain(lower.iter().enumerate().skip(lower_start).filter_map(|(position, child)| {
            let ino = if self.removed.contains(&position) {
                self.added.get(&position)?.1
            } else {
                self.lower_ino(position)?
            };
            Some((position, &*child.name, ino))
        })))
    }
}
