//! Directories that share structure, and that are read on first use.

use std::borrow::Cow;
use std::ops::AddAssign;
use std::sync::{Arc, OnceLock};

use crate::{Entry, LayerId, TreeError};

/// Sums over a subtree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub entries: u64,
    pub bytes: u64,
    /// The length of the longest relative path.
    pub longest_path: u64,
}

impl Totals {
    /// With the entry that holds them.
    pub(crate) fn beneath(self, name: &[u8], entry: &Entry) -> Self {
        let below = if self.entries == 0 { 0 } else { self.longest_path + 1 };
        Self {
            entries: self.entries.saturating_add(1),
            bytes: self.bytes.saturating_add(entry.size()),
            longest_path: name.len() as u64 + below,
        }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.entries = self.entries.saturating_add(other.entries);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.longest_path = self.longest_path.max(other.longest_path);
    }
}

/// A named entry and, for a directory, its contents.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: Box<[u8]>,
    pub entry: Entry,
    /// Empty unless the entry is a directory.
    pub contents: Directory,
}

impl Node {
    pub fn new(name: &[u8], entry: Entry) -> Self {
        Self { name: name.into(), entry, contents: Directory::default() }
    }

    /// This node and all beneath it.
    pub fn totals(&self) -> Totals {
        self.contents.totals().beneath(&self.name, &self.entry)
    }
}

/// The contents of a directory, sorted by name. A clone shares them.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Directory({} entries)", self.totals().entries)]
pub struct Directory(Option<Arc<Listing>>);

/// Reads a directory from outside the store when it is first looked into.
pub trait DirectoryLoader: Send + Sync {
    /// The children, with distinct names, in any order.
    fn load(&self) -> Result<Vec<Arc<Node>>, TreeError>;
}

/// Where a directory's record lies in the index of a snapshot.
#[derive(Clone)]
pub(crate) struct StoredDirectory {
    pub records: Arc<dyn DirectoryRecords>,
    pub layer: LayerId,
    pub offset: u64,
}

pub(crate) trait DirectoryRecords: Send + Sync {
    fn decode(&self, at: &StoredDirectory) -> Result<Vec<Arc<Node>>, TreeError>;
}

#[derive(Clone, Default)]
enum Origin {
    #[default]
    Memory,
    Stored(StoredDirectory),
    Loader(Arc<dyn DirectoryLoader>),
}

#[derive(Clone, Default)]
struct Listing {
    origin: Origin,
    children: OnceLock<Vec<Arc<Node>>>,
    totals: OnceLock<Totals>,
}

impl Directory {
    /// `children` have distinct names, in any order.
    pub fn new(children: Vec<Arc<Node>>) -> Self {
        if children.is_empty() {
            return Self::default();
        }
        Self(Some(Arc::new(Listing { children: sorted(children).into(), ..Listing::default() })))
    }

    pub fn lazy(loader: Arc<dyn DirectoryLoader>) -> Self {
        Self(Some(Arc::new(Listing { origin: Origin::Loader(loader), ..Listing::default() })))
    }

    pub(crate) fn from_stored(stored: StoredDirectory, totals: Totals) -> Self {
        Self(Some(Arc::new(Listing {
            origin: Origin::Stored(stored),
            children: OnceLock::new(),
            totals: totals.into(),
        })))
    }

    pub(crate) fn stored(&self) -> Option<&StoredDirectory> {
        match &self.0.as_ref()?.origin {
            Origin::Stored(stored) => Some(stored),
            _ => None,
        }
    }

    pub fn children(&self) -> Result<&[Arc<Node>], TreeError> {
        let Some(listing) = &self.0 else { return Ok(&[]) };
        if let Some(children) = listing.children.get() {
            return Ok(children);
        }
        let children = match &listing.origin {
            Origin::Memory => Vec::new(),
            Origin::Stored(stored) => stored.records.decode(stored)?,
            Origin::Loader(loader) => sorted(loader.load()?),
        };
        Ok(listing.children.get_or_init(|| children))
    }

    /// As [`Directory::children`], but a stored directory is not kept in memory, so that one pass over
    /// a large tree needs little.
    pub fn children_in_passing(&self) -> Result<Cow<'_, [Arc<Node>]>, TreeError> {
        match self.stored() {
            Some(stored) if self.0.as_ref().is_some_and(|listing| listing.children.get().is_none()) => {
                stored.records.decode(stored).map(Cow::Owned)
            }
            _ => self.children().map(Cow::Borrowed),
        }
    }

    pub fn get(&self, name: &[u8]) -> Result<Option<&Arc<Node>>, TreeError> {
        let children = self.children()?;
        Ok(position(children, name).ok().map(|index| &children[index]))
    }

    /// Free for a stored directory, whatever its size. What a loader cannot read counts as empty.
    pub fn totals(&self) -> Totals {
        let Some(listing) = &self.0 else { return Totals::default() };
        *listing.totals.get_or_init(|| {
            let mut totals = Totals::default();
            for child in self.children().unwrap_or_default() {
                totals += child.totals();
            }
            totals
        })
    }

    /// Whether both are the very same contents, decided without reading them.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (None, None) => true,
            (Some(ours), Some(theirs)) => {
                Arc::ptr_eq(ours, theirs)
                    || matches!((self.stored(), other.stored()), (Some(left), Some(right)) if (left.layer, left.offset) == (right.layer, right.offset))
            }
            _ => false,
        }
    }

    /// Adds `node`, or replaces the one with its name.
    pub fn insert(&mut self, node: Arc<Node>) -> Result<(), TreeError> {
        let children = self.children_mut()?;
        match position(children, &node.name) {
            Ok(index) => children[index] = node,
            Err(index) => children.insert(index, node),
        }
        Ok(())
    }

    pub fn remove(&mut self, name: &[u8]) -> Result<Option<Arc<Node>>, TreeError> {
        let Ok(index) = position(self.children()?, name) else { return Ok(None) };
        Ok(Some(self.children_mut()?.remove(index)))
    }

    /// The child's name must be left as it is.
    pub fn get_mut(&mut self, name: &[u8]) -> Result<Option<&mut Node>, TreeError> {
        let Ok(index) = position(self.children()?, name) else { return Ok(None) };
        Ok(Some(Arc::make_mut(&mut self.children_mut()?[index])))
    }

    fn children_mut(&mut self) -> Result<&mut Vec<Arc<Node>>, TreeError> {
        self.children()?;
        let listing = Arc::make_mut(self.0.get_or_insert_default());
        listing.origin = Origin::Memory;
        listing.totals.take();
        listing.children.get_or_init(Vec::new);
        listing.children.get_mut().ok_or(TreeError::DamagedChanges)
    }
}

fn sorted(mut children: Vec<Arc<Node>>) -> Vec<Arc<Node>> {
    children.sort_by(|left, right| left.name.cmp(&right.name));
    children
}

pub(crate) fn position(children: &[Arc<Node>], name: &[u8]) -> Result<usize, usize> {
    children.binary_search_by(|child| (*child.name).cmp(name))
}
