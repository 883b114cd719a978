//! What `stat` says about the hard links of earlier layers.
//!
//! Each of their names is an inode of its own, so that changing one separates it from the others as
//! it does under Docker. Until then they show one inode number, which `tar` and `cp -a` go by.

use std::collections::{HashMap, HashSet};

use overply_tree::{Directory, LinkId, Tree, TreeError};

use crate::table::Numbered;

/// In a larger tree, names are counted only in the directories where a link has been seen.
const WHOLE_TREE_ENTRIES: u64 = 100_000;

/// Far above the numbers of ordinary inodes, yet within what 32-bit programs can take.
const FIRST_SHARED_NUMBER: u64 = 0xF000_0000;
const SHARED_NUMBERS: u64 = 0x0FFF_FFFF;

#[derive(Clone, Copy)]
pub(crate) struct Group {
    pub number: u64,
    pub names: u32,
}

pub(crate) struct LowerLinks {
    parent: Tree,
    groups: HashMap<LinkId, Group>,
    numbers: HashSet<u64>,
    counted_directories: HashSet<u64>,
    shown: HashMap<LinkId, u64>,
}

impl LowerLinks {
    pub fn new(parent: Tree) -> Self {
        let (groups, numbers, counted_directories, shown) = Default::default();
        Self { parent, groups, numbers, counted_directories, shown }
    }

    /// The first number that is `offered` holds for all names. Only some may have one from an earlier layer, if
    /// something other than this filesystem has moved the others.
    pub fn number(&mut self, link: LinkId, offered: u64) -> u64 {
        *self.shown.entry(link).or_insert(offered)
    }

    pub fn group(&mut self, link: LinkId, home: &Numbered) -> Result<Option<Group>, TreeError> {
        let root = self.parent.root().contents.clone();
        if root.totals().entries > WHOLE_TREE_ENTRIES {
            if self.counted_directories.insert(home.directory) {
                self.count(&home.contents)?;
            }
            return Ok(self.groups.get(&link).map(|&group| Group { names: group.names.max(2), ..group }));
        }
        let mut pending = if self.groups.is_empty() { vec![root] } else { Vec::new() };
        while let Some(directory) = pending.pop() {
            self.count(&directory)?;
            let subdirectories = directory.children()?.iter().filter(|child| child.entry.is_directory());
            pending.extend(subdirectories.map(|child| child.contents.clone()));
        }
        Ok(self.groups.get(&link).copied())
    }

    fn count(&mut self, directory: &Directory) -> Result<(), TreeError> {
        for link in directory.children()?.iter().filter_map(|child| child.entry.link) {
            // It comes from the link's id, so that it is the same in every layer.
            let mut offers =
                (0..).map(|attempt| FIRST_SHARED_NUMBER + link.within(attempt).0 % SHARED_NUMBERS);
            let group = self.groups.entry(link).or_insert_with(|| Group {
                number: offers.find(|&offer| self.numbers.insert(offer)).unwrap_or_default(),
                names: 0,
            });
            group.names += 1;
        }
        Ok(())
    }
}
