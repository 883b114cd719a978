//! Doing to one tree what a step did to another.
//!
//! First the directories that it moved are moved, with whatever they hold now. All that it did besides concerns
//! names that it looked up, and those are alike in both trees.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Observations;
use crate::{Directory, Meta, Node, Tree, TreeError};

impl Observations {
    /// `tree` after the step's moves of directories, and nothing else.
    pub fn moved(&self, tree: &Tree) -> Result<Tree, TreeError> {
        let (mut tree, mut arrivals) = (tree.clone(), BTreeMap::new());
        // What left a directory that moved too must not go along with it.
        for (from, to) in self.moves.iter().rev() {
            arrivals.insert(to, tree.remove(from)?.ok_or_else(|| TreeError::NotADirectory(from.clone()))?);
        }
        for (to, node) in arrivals {
            let (parent, meta) = (to.parent().unwrap_or_default(), Meta::with_mode(0o755));
            // The step has put a directory in place of that file.
            if let Err(TreeError::NotADirectory(obstacle)) = tree.make_directories(&parent, &meta) {
                tree.remove(&obstacle)?;
            }
            let renamed = Node { name: to.name().into(), ..Arc::unwrap_or_clone(node) };
            tree.make_directories(&parent, &meta)?.contents.insert(renamed.into())?;
        }
        Ok(tree)
    }

    /// What the step that made `after` of `before` makes of `parent`, in which all its observations hold.
    /// An entry that it changed keeps the time that it had in `after`, so its layer stays the same.
    pub fn replay(&self, before: &Tree, after: &Tree, parent: &Tree) -> Result<Tree, TreeError> {
        let (before, parent) = (self.moved(before)?, self.moved(parent)?);
        let [old, made, new] = [&before, after, &parent].map(|tree| &tree.root().contents);
        let contents = merge(old, made, new)?.unwrap_or_else(|| new.clone());
        Ok(Tree::new(after.root().entry.meta.clone(), contents))
    }
}

/// `new` with the changes from `old` to `made`, if there are any.
fn merge(old: &Directory, made: &Directory, new: &Directory) -> Result<Option<Directory>, TreeError> {
    if old.is_shared_with(made) {
        return Ok(None);
    }
    if old.children()?.is_empty() && new.children()?.is_empty() {
        return Ok((made.totals().entries > 0).then(|| made.clone()));
    }
    let mut children = BTreeMap::from_iter(new.children()?.iter().map(|child| (&*child.name, child.clone())));
    let mut has_changed = false;
    for child in old.children()? {
        if made.get(&child.name)?.is_none() {
            children.remove(&*child.name);
            has_changed = true;
        }
    }
    let beneath = |node: Option<&Arc<Node>>| node.map(|node| node.contents.clone()).unwrap_or_default();
    for child in made.children()? {
        let was = old.get(&child.name)?;
        let (merged, kept) = match child.entry.is_directory() {
            true => {
                let kept = beneath(new.get(&child.name)?);
                (merge(&beneath(was), &child.contents, &kept)?, kept)
            }
            false => Default::default(),
        };
        if merged.is_some() || !was.is_some_and(|was| was.entry.same_as(&child.entry)) {
            let node = Node { contents: merged.unwrap_or(kept), ..(**child).clone() };
            children.insert(&child.name, node.into());
            has_changed = true;
        }
    }
    Ok(has_changed.then(|| Directory::new(children.into_values().collect())))
}
