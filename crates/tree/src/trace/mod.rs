//! What a step observed of its parent's tree, and its changes carried over to another tree that looks the same.

mod replay;
mod stored;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{Cause, Directory, Effect, LinkId, Tree, TreeError, TreePath};

/// What was asked of one directory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Looks {
    /// Found or not. Whoever finds a name may learn all about its entry, and a name is looked up before it is
    /// made, changed or removed.
    pub names: BTreeSet<Box<[u8]>>,
    /// A listing tells only names and types.
    pub is_listed: bool,
}

/// The root's own entry always counts as observed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observations {
    /// By their paths in the parent's tree, wherever they were when they were looked into.
    pub directories: BTreeMap<TreePath, Looks>,
    /// Each directory that was renamed, from its old path to its new one. Its contents went along unseen.
    moves: BTreeMap<TreePath, TreePath>,
}

impl Observations {
    /// Of a step that had `effects` on `parent`.
    pub fn new(
        directories: BTreeMap<TreePath, Looks>,
        effects: &[Effect],
        parent: &Tree,
    ) -> Result<Self, TreeError> {
        let mut moves = BTreeMap::new();
        for effect in effects {
            if let Cause::Moved { from } = &effect.cause
                && parent.get(from)?.is_some_and(|node| node.entry.is_directory())
            {
                moves.insert(from.clone(), effect.path.clone());
            }
        }
        Ok(Self { directories, moves })
    }

    pub fn has_moves(&self) -> bool {
        !self.moves.is_empty()
    }
}

/// The names of each hard link in a tree, which is walked when the first is asked for.
pub struct LinkNames<'a> {
    tree: &'a Tree,
    groups: Option<HashMap<LinkId, Vec<TreePath>>>,
}

impl<'a> LinkNames<'a> {
    pub fn of(tree: &'a Tree) -> Self {
        Self { tree, groups: None }
    }

    /// In order.
    pub fn get(&mut self, link: LinkId) -> Result<&[TreePath], TreeError> {
        let groups = match &mut self.groups {
            Some(groups) => groups,
            unknown => {
                let mut groups = HashMap::new();
                collect_links(&TreePath::root(), &self.tree.root().contents, &mut groups)?;
                unknown.insert(groups)
            }
        };
        Ok(groups.get(&link).map_or(&[], Vec::as_slice))
    }
}

fn collect_links(
    path: &TreePath,
    directory: &Directory,
    groups: &mut HashMap<LinkId, Vec<TreePath>>,
) -> Result<(), TreeError> {
    for child in directory.children_in_passing()?.iter() {
        if let Some(link) = child.entry.link {
            groups.entry(link).or_default().push(path.join(&child.name));
        } else if child.entry.is_directory() {
            collect_links(&path.join(&child.name), &child.contents, groups)?;
        }
    }
    Ok(())
}
