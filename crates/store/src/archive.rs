//! A tar that has been read into a spool, and how it changes a tree.

use std::collections::HashSet;
use std::io::Read;

use overply_image::layer::{self, Dialect, Item, Plain};
use overply_image::limits;
use overply_tree::{Directory, Entry, Kind, LinkId, Meta, Tree, TreeError, TreePath};

use crate::{Result, Spool, StoreError};

enum Member {
    Entry(Entry),
    HardLink { target: TreePath },
    Whiteout,
    Opaque,
}

/// Its files are readable for as long as its spool is.
pub struct Archive {
    members: Vec<(TreePath, Member)>,
    /// Keeps its hard links apart from those of other archives.
    link_scope: u64,
    pub plain: Plain,
}

impl Spool {
    pub fn read_archive(&mut self, input: impl Read + Send, dialect: Dialect) -> Result<Archive> {
        let mut members = Vec::new();
        let carried = |mut entry: Entry| {
            entry.meta.xattrs.retain(|name, _| overply_disk::is_carried_xattr(name));
            Member::Entry(entry)
        };
        let mut name_bytes = 0;
        let plain = layer::read(input, dialect, |item, bytes| {
            name_bytes += names_in(&item, members.last().map(|(path, _)| path)) as u64;
            limits::check("the archive", name_bytes, limits::NAME_BYTES, "bytes of names and attributes")?;
            members.push(match item {
                Item::File { path, meta, size, .. } => {
                    (path, carried(Entry::new(meta, Kind::File(self.add(size, bytes)?))))
                }
                Item::Other { path, entry } => (path, carried(entry)),
                Item::HardLink { path, target, .. } => (path, Member::HardLink { target }),
                Item::Whiteout { path } => (path, Member::Whiteout),
                Item::Opaque { path } => (path, Member::Opaque),
            });
            Ok::<_, overply_image::Error>(())
        })?;
        Ok(Archive { members, link_scope: crate::lease::fresh_id()?, plain })
    }
}

/// Counts the path of every parent that `previous` does not share, because the archive may only imply it.
fn names_in(item: &Item, previous: Option<&TreePath>) -> usize {
    let (path, previous) = (item.path().as_bytes(), previous.map_or(&[][..], TreePath::as_bytes));
    let shared = path.iter().zip(previous).take_while(|(ours, theirs)| ours == theirs).count();
    let parents: usize = (shared..path.len()).filter(|&end| path[end] == b'/').sum();
    let xattrs = |meta: &Meta| meta.xattrs.iter().map(|(name, value)| name.len() + value.len()).sum();
    let others = match item {
        Item::File { meta, .. } => xattrs(meta),
        Item::Other { entry: Entry { meta, kind: Kind::Symlink(target), .. }, .. } => {
            xattrs(meta) + target.len()
        }
        Item::Other { entry, .. } => xattrs(&entry.meta),
        Item::HardLink { target, .. } => target.as_bytes().len(),
        Item::Whiteout { .. } | Item::Opaque { .. } => 0,
    };
    path.len() + parents + others
}

impl Archive {
    /// Unpacks into the directory `root` of `tree`. Symlinks on the way resolve inside the tree.
    /// `owner` replaces the recorded owners, and directories that the archive omits get `implied`.
    pub fn apply(
        &self,
        tree: &mut Tree,
        root: &TreePath,
        owner: Option<(u32, u32)>,
        implied: &Meta,
    ) -> Result<()> {
        // Deletions concern the layers below, wherever they stand in the stream.
        for (path, member) in &self.members {
            match member {
                Member::Whiteout => drop(tree.remove(path)?),
                Member::Opaque if tree.get(path)?.is_some_and(|node| node.entry.is_directory()) => {
                    tree.make_directories(path, implied)?.contents = Directory::default();
                }
                _ => {}
            }
        }
        let mut links = HashSet::new();
        for (position, (path, member)) in
            self.members.iter().enumerate().filter(|(_, (path, _))| !path.is_root())
        {
            let mut entry = match member {
                Member::Entry(entry) => entry.clone(),
                Member::HardLink { target } => {
                    let bad_link = || StoreError::BadHardLink { path: path.clone(), target: target.clone() };
                    let target = tree.resolve_parent(&root.join(target.as_bytes()))?;
                    let node =
                        tree.get(&target)?.filter(|node| !node.entry.is_directory()).ok_or_else(bad_link)?;
                    let mut entry = node.entry.clone();
                    if !entry.link.is_some_and(|link| links.contains(&link)) {
                        let link = LinkId(position as u64).within(self.link_scope);
                        links.insert(link);
                        entry.link = Some(link);
                        tree.put(&target, entry.clone())?;
                    }
                    entry
                }
                Member::Whiteout | Member::Opaque => continue,
            };
            if let Some(owner) = owner {
                (entry.meta.uid, entry.meta.gid) = owner;
            }
            put(tree, &tree.resolve_parent(&root.join(path.as_bytes()))?, entry, implied)?;
        }
        Ok(())
    }
}

/// A file in the way of a parent gives way to a directory, as it does in an overlay.
fn put(tree: &mut Tree, path: &TreePath, entry: Entry, implied: &Meta) -> Result<()> {
    let parent = path.parent().unwrap_or_default();
    match tree.make_directories(&parent, implied) {
        Err(TreeError::NotADirectory(obstacle)) => {
            tree.remove(&obstacle)?;
            tree.make_directories(&parent, implied)?;
        }
        result => drop(result?),
    }
    Ok(tree.put(path, entry)?)
}
