//! A list of changes that later steps take from and add to.

use std::cmp::Ordering;
use std::ops::Range;

use crate::{Change, Entry, Meta, TreePath};

pub(super) struct Layer {
    /// In the order that [`Change`] describes.
    pub changes: Vec<Change>,
    /// Whether it is no longer just what its step did.
    pub is_folded: bool,
}

impl Layer {
    /// The position of the entry at `path`.
    pub fn find(&self, path: &TreePath) -> Option<usize> {
        self.changes.binary_search_by(|change| compare(change, path)).ok()
    }

    /// The positions of what lies at `path` and beneath it.
    pub fn subtree(&self, path: &TreePath) -> Range<usize> {
        let Some(start) = self.find(path) else { return 0..0 };
        start..start + self.changes[start..].partition_point(|change| change.path().starts_with(path))
    }

    /// Adds `files`, which are in order, over whatever has their paths. Missing parents get fixed metadata:
    /// the later layer that the files come from still has the real ones.
    pub fn add(&mut self, mut files: Vec<Change>) {
        let (mut added, mut previous) = (Vec::new(), TreePath::root());
        files.retain_mut(|file| {
            let parents = std::iter::successors(file.path().parent(), TreePath::parent);
            let missing = parents
                .take_while(|parent| !previous.starts_with(parent))
                .filter(|path| self.find(path).is_none());
            added.extend(
                missing.map(|path| Change::Put { path, entry: Entry::directory(Meta::with_mode(0o755)) }),
            );
            previous = file.path().clone();
            let Some(taken) = self.find(file.path()) else { return true };
            std::mem::swap(&mut self.changes[taken], file);
            false
        });
        if !files.is_empty() {
            // The longest list is not copied.
            files.extend(added.into_iter().chain(std::mem::take(&mut self.changes)));
            self.changes = files;
            self.sort();
        }
    }

    pub fn sort(&mut self) {
        self.changes.sort_unstable_by(|left, right| match (left, right) {
            (_, Change::Put { path, .. }) => compare(left, path),
            (Change::Put { path, .. }, _) => compare(right, path).reverse(),
            _ => (left.path().parent(), left.path()).cmp(&(right.path().parent(), right.path())),
        });
    }
}

/// How `change` stands to the entry at `other`. A deletion comes straight after its directory.
fn compare(change: &Change, other: &TreePath) -> Ordering {
    match change {
        Change::Put { path, .. } => path.cmp(other),
        Change::Delete { path } => path.parent().unwrap_or_default().cmp(other).then(Ordering::Greater),
    }
}
