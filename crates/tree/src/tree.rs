//! Looking up, resolving and editing paths in a whole filesystem.

use std::sync::Arc;

use crate::{Change, Directory, Entry, Kind, Meta, Node, TreeError, TreePath};

/// Go's limit, which is what Docker applies.
const MAX_SYMLINKS: usize = 255;

#[derive(Clone, Debug)]
pub struct Tree {
    root: Arc<Node>,
}

impl Default for Tree {
    fn default() -> Self {
        Self::new(Meta::with_mode(0o755), Directory::default())
    }
}

impl Tree {
    pub fn new(meta: Meta, contents: Directory) -> Self {
        Self { root: Arc::new(Node { name: Box::default(), entry: Entry::directory(meta), contents }) }
    }

    pub fn root(&self) -> &Arc<Node> {
        &self.root
    }

    /// Follows no symlink.
    pub fn get(&self, path: &TreePath) -> Result<Option<&Arc<Node>>, TreeError> {
        let mut node = &self.root;
        for name in path.components() {
            match node.contents.get(name)? {
                Some(child) => node = child,
                None => return Ok(None),
            }
        }
        Ok(Some(node))
    }

    /// `path` with every symlink followed as a process confined to this root would follow it.
    /// Components that do not exist are kept.
    pub fn resolve(&self, path: &TreePath) -> Result<TreePath, TreeError> {
        let mut pending: Vec<&[u8]> = path.components().rev().collect();
        let mut reached: Vec<(&[u8], Option<&Node>)> = Vec::new();
        let mut followed = 0;
        while let Some(name) = pending.pop() {
            match name {
                b"" | b"." => continue,
                b".." => {
                    reached.pop();
                    continue;
                }
                _ => {}
            }
            let directory = reached.last().map_or(Some(&*self.root), |&(_, node)| node);
            let node =
                directory.map(|node| node.contents.get(name)).transpose()?.flatten().map(|node| &**node);
            let Some(Kind::Symlink(target)) = node.map(|node| &node.entry.kind) else {
                reached.push((name, node));
                continue;
            };
            followed += 1;
            if followed > MAX_SYMLINKS {
                return Err(TreeError::SymlinkLoop(path.clone()));
            }
            if target.starts_with(b"/") {
                reached.clear();
            }
            pending.extend(target.split(|&byte| byte == b'/').rev());
        }
        let names: Vec<&[u8]> = reached.into_iter().map(|(name, _)| name).collect();
        Ok(TreePath::from_clean(&names.join(&b'/')))
    }

    /// Like [`Tree::resolve`], but a symlink in the last component is not followed.
    pub fn resolve_parent(&self, path: &TreePath) -> Result<TreePath, TreeError> {
        match path.parent() {
            Some(parent) => Ok(self.resolve(&parent)?.join(path.name())),
            None => Ok(TreePath::root()),
        }
    }

    /// The directory at `path`, for editing. What is missing of it is made with `meta`.
    pub fn make_directories(&mut self, path: &TreePath, meta: &Meta) -> Result<&mut Node, TreeError> {
        path.check_limits()?;
        let mut node = Arc::make_mut(&mut self.root);
        for (depth, name) in path.components().enumerate() {
            if node.contents.get(name)?.is_none() {
                node.contents.insert(Arc::new(Node::new(name, Entry::directory(meta.clone()))))?;
            }
            node =
                node.contents.get_mut(name)?.filter(|child| child.entry.is_directory()).ok_or_else(|| {
                    let names: Vec<&[u8]> = path.components().take(depth + 1).collect();
                    TreeError::NotADirectory(TreePath::from_clean(&names.join(&b'/')))
                })?;
        }
        Ok(node)
    }

    /// Writes `entry` as a layer does: a directory over a directory keeps the contents, anything
    /// else replaces the old object. Missing parents get mode 0755. Follows no symlink.
    pub fn put(&mut self, path: &TreePath, entry: Entry) -> Result<(), TreeError> {
        path.check_limits()?;
        let Some(parent) = path.parent() else {
            if !entry.is_directory() {
                return Err(TreeError::NotADirectory(TreePath::root()));
            }
            Arc::make_mut(&mut self.root).entry = entry;
            return Ok(());
        };
        let siblings = &mut self.make_directories(&parent, &Meta::with_mode(0o755))?.contents;
        let contents = match siblings.get(path.name())? {
            Some(old) if entry.is_directory() => old.contents.clone(),
            _ => Directory::default(),
        };
        siblings.insert(Arc::new(Node { name: path.name().into(), entry, contents }))
    }

    /// Removes `path` and all beneath it. Follows no symlink.
    pub fn remove(&mut self, path: &TreePath) -> Result<Option<Arc<Node>>, TreeError> {
        match (path.parent(), self.get(path)?) {
            (Some(parent), Some(_)) => {
                self.make_directories(&parent, &Meta::default())?.contents.remove(path.name())
            }
            _ => Ok(None),
        }
    }

    pub fn apply(&mut self, changes: &[Change]) -> Result<(), TreeError> {
        changes.iter().try_for_each(|change| match change {
            Change::Put { path, entry } => self.put(path, entry.clone()),
            Change::Delete { path } => self.remove(path).map(drop),
        })
    }
}
