//! Cutting a large change into parts, so that only one part's list is in memory at a time.

use std::sync::Arc;

use crate::{Directory, Meta, Node, Tree, TreeError, TreePath};

/// Trees that lead from `before` to `target`, which is the last, by about `stride` entries each. Hard links
/// come with the last, because names are one inode only within a layer.
pub fn waypoints(before: &Tree, target: Tree, stride: u64) -> Result<Vec<Tree>, TreeError> {
    let mut walk = Walk { reached: before.clone(), stride, entries: 0, trees: Vec::new() };
    walk.directory(&TreePath::root(), &before.root().contents, &target.root().contents)?;
    walk.trees.push(target);
    Ok(walk.trees)
}

struct Walk {
    reached: Tree,
    stride: u64,
    /// Since the last of `trees`.
    entries: u64,
    trees: Vec<Tree>,
}

impl Walk {
    fn directory(&mut self, path: &TreePath, before: &Directory, after: &Directory) -> Result<(), TreeError> {
        let nothing = Directory::default();
        for new in after.children()? {
            let old = before.get(&new.name)?;
            let old_contents = old.map_or(&nothing, |old| &old.contents);
            if old.is_some_and(|old| old.entry.same_as(&new.entry))
                && old_contents.is_shared_with(&new.contents)
            {
                continue;
            }
            let entries = new.totals().entries;
            if self.entries + entries <= self.stride && !has_links(new)? {
                self.reached.make_directories(path, &Meta::default())?.contents.insert(Arc::clone(new))?;
                self.entries += entries;
            } else if new.entry.is_directory() {
                let path = path.join(&new.name);
                self.reached.put(&path, new.entry.clone())?;
                self.directory(&path, old_contents, &new.contents)?;
            }
            if self.entries >= self.stride {
                self.trees.push(self.reached.clone());
                self.entries = 0;
            }
        }
        Ok(())
    }
}

fn has_links(node: &Node) -> Result<bool, TreeError> {
    let children = node.contents.children_in_passing()?;
    children.iter().try_fold(node.entry.link.is_some(), |found, child| Ok(found || has_links(child)?))
}
