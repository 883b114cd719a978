//! A tar that has been read into a staging file, and how it changes a tree.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hasher, RandomState};
use std::io::Read;

use overply_image::layer::{self, AUFS_LINKS, Dialect, Item, Plain};
use overply_image::limits;
use overply_tree::{Directory, Entry, Kind, LinkId, Meta, Tree, TreeError, TreePath, Xattrs};

use crate::{Result, StagingFile, StoreError};

enum Member {
    Entry(Entry),
    HardLink {
        target: TreePath,
        meta: Meta,
    },
    Whiteout,
    Opaque,
    /// Removes what the archive itself has put there.
    Leftover,
}

/// Its files are readable for as long as its staging file is.
pub struct Archive {
    members: Vec<(TreePath, Member)>,
    /// Keeps its hard links apart from those of other archives.
    link_scope: u64,
    pub plain: Plain,
}

impl Archive {
    pub fn read(staging: &mut StagingFile, input: impl Read + Send, dialect: Dialect) -> Result<Self> {
        let mut members = Vec::new();
        let carried = |mut entry: Entry| {
            entry.meta.xattrs.retain(|name, _| overply_disk::is_carried_xattr(name));
            Member::Entry(entry)
        };
        let mut budget = Budget::default();
        let plain = layer::read(input, dialect, |item, bytes| {
            budget.spend(&item, members.last().map(|(path, _)| path))?;
            members.push(match item {
                Item::File { path, meta, size } => {
                    (path, carried(Entry::new(meta, Kind::File(staging.add(size, bytes)?))))
                }
                Item::Other { path, entry } => (path, carried(entry)),
                Item::HardLink { path, target, meta } => {
                    (path, Member::HardLink { target, meta: Meta { xattrs: Xattrs::new(), ..meta } })
                }
                Item::Whiteout { path } => (path, Member::Whiteout),
                Item::Opaque { path } => (path, Member::Opaque),
            });
            Ok::<_, overply_image::Error>(())
        })?;
        if dialect == Dialect::Layer {
            members.push((TreePath::new(AUFS_LINKS), Member::Leftover));
        }
        Ok(Self { members, link_scope: crate::id::fresh_id()?, plain })
    }
}

/// What an archive will take in memory, with the directories that it only implies.
#[derive(Default)]
struct Budget {
    entries: u64,
    name_bytes: u64,
    /// The hashed paths of the directories counted so far.
    directories: HashSet<u64>,
    hash_keys: RandomState,
}

impl Budget {
    fn spend(&mut self, item: &Item, previous: Option<&TreePath>) -> overply_image::Result<()> {
        let (path, previous) = (item.path().as_bytes(), previous.map_or(&[][..], TreePath::as_bytes));
        let is_directory = matches!(item, Item::Other { entry, .. } if entry.is_directory());
        // The parents that `previous` has too are counted already, and mostly there are no others.
        let shared = path.iter().zip(previous).take_while(|(ours, theirs)| ours == theirs).count();
        let parents = (shared..path.len()).filter(|&end| path[end] == b'/');
        let (mut hasher, mut hashed) = (self.hash_keys.build_hasher(), 0);
        for end in parents.chain(is_directory.then_some(path.len())) {
            hasher.write(&path[hashed..end]);
            hashed = end;
            if self.directories.insert(hasher.finish()) && end < path.len() {
                self.entries += 1;
                self.name_bytes += end as u64;
            }
        }
        self.entries += 1;
        self.name_bytes += (path.len() + attribute_bytes(item)) as u64;
        limits::check("the archive", self.entries, limits::ENTRIES, "entries")?;
        limits::check("the archive", self.name_bytes, limits::NAME_BYTES, "bytes of names and attributes")
    }
}

fn attribute_bytes(item: &Item) -> usize {
    /// About what an xattr takes besides its name and value.
    const XATTR_OVERHEAD: usize = 128;
    let xattrs =
        |meta: &Meta| meta.xattrs.iter().map(|(name, value)| XATTR_OVERHEAD + name.len() + value.len()).sum();
    match item {
        Item::File { meta, .. } => xattrs(meta),
        Item::Other { entry: Entry { meta, kind: Kind::Symlink(target), .. }, .. } => {
            xattrs(meta) + target.len()
        }
        Item::Other { entry, .. } => xattrs(&entry.meta),
        Item::HardLink { target, .. } => target.as_bytes().len(),
        Item::Whiteout { .. } | Item::Opaque { .. } => 0,
    }
}

impl Archive {
    /// Unpacks into the directory `root` of `tree`. Symlinks on the way resolve inside that directory.
    /// `owner` replaces the recorded owners, and directories that the archive omits get `implied`.
    pub fn apply(
        &self,
        tree: &mut Tree,
        root: &TreePath,
        owner: Option<(u32, u32)>,
        implied: &Meta,
    ) -> Result<()> {
        let destination = tree.make_directories(root, implied)?;
        let mut inside = Tree::new(destination.entry.meta.clone(), std::mem::take(&mut destination.contents));
        self.apply_at_root(&mut inside, owner, implied)?;
        destination.contents = inside.root().contents.clone();
        if root.is_root() {
            return Ok(());
        }
        // Paths that fit the limits in the archive may not beneath `root`.
        Ok(self.members.iter().try_for_each(|(path, _)| root.join(path.as_bytes()).check_limits())?)
    }

    pub(crate) fn entry_count(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn entries_mut(&mut self) -> impl Iterator<Item = (&TreePath, &mut Entry)> {
        self.members.iter_mut().filter_map(|(path, member)| match member {
            Member::Entry(entry) => Some((&*path, entry)),
            _ => None,
        })
    }

    fn apply_at_root(&self, tree: &mut Tree, owner: Option<(u32, u32)>, implied: &Meta) -> Result<()> {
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
        let mut inodes: HashMap<LinkId, Inode> = HashMap::new();
        for (position, (path, member)) in
            self.members.iter().enumerate().filter(|(_, (path, _))| !path.is_root())
        {
            let place = |tree: &Tree| tree.resolve_parent(path);
            let mut entry = match member {
                Member::Entry(entry) => entry.clone(),
                Member::HardLink { target, meta } => {
                    let bad_link = || StoreError::BadHardLink { path: path.clone(), target: target.clone() };
                    let target = tree.resolve_parent(target)?;
                    let node =
                        tree.get(&target)?.filter(|node| !node.entry.is_directory()).ok_or_else(bad_link)?;
                    let mut entry = node.entry.clone();
                    let known = entry.link.filter(|link| inodes.contains_key(link));
                    let link = known.unwrap_or(LinkId(position as u64).within(self.link_scope));
                    entry.link = Some(link);
                    let inode = inodes.entry(link).or_insert(Inode { names: Vec::new(), meta });
                    if known.is_none() {
                        tree.put(&target, entry.clone())?;
                        inode.names.push(target);
                    }
                    inode.names.push(place(tree)?);
                    inode.meta = meta;
                    entry
                }
                Member::Leftover => {
                    tree.remove(path)?;
                    continue;
                }
                Member::Whiteout | Member::Opaque => continue,
            };
            if let Some(owner) = owner {
                (entry.meta.uid, entry.meta.gid) = owner;
            }
            put(tree, &place(tree)?, entry, implied)?;
        }
        inodes.iter().try_for_each(|(link, inode)| inode.settle(tree, *link, owner))
    }
}

/// A file with hard links. Unpackers apply every name's header to it, so the last one holds for all.
struct Inode<'a> {
    names: Vec<TreePath>,
    meta: &'a Meta,
}

impl Inode<'_> {
    fn settle(&self, tree: &mut Tree, link: LinkId, owner: Option<(u32, u32)>) -> Result<()> {
        let (uid, gid) = owner.unwrap_or((self.meta.uid, self.meta.gid));
        for name in &self.names {
            // A later entry may have taken the name.
            let Some(node) = tree.get(name)?.filter(|node| node.entry.link == Some(link)) else { continue };
            let old = &node.entry;
            let mode = if matches!(old.kind, Kind::Symlink(_)) { old.meta.mode } else { self.meta.mode };
            let meta = Meta { mode, uid, gid, mtime: self.meta.mtime, xattrs: old.meta.xattrs.clone() };
            if meta != old.meta {
                tree.put(name, Entry { meta, ..old.clone() })?;
            }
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

#[cfg(test)]
mod tests {
    use overply_image::Digest;

    use super::*;

    fn fifo(mode: u32) -> Entry {
        Entry::new(Meta::with_mode(mode), Kind::Fifo)
    }

    #[test]
    fn each_directory_counts_once_towards_the_limit_on_entries() {
        let mut budget = Budget { entries: limits::ENTRIES - 7, ..Budget::default() };
        let mut previous = None;
        let mut spend = |path: &str, entry| {
            let item = Item::Other { path: TreePath::new(path), entry };
            budget.spend(&item, previous.replace(item.path().clone()).as_ref())
        };
        spend("a", Entry::directory(Meta::default())).unwrap();
        for path in ["a/b/1", "c/2", "a/b/3", "c/4"] {
            spend(path, fifo(0)).unwrap();
        }
        assert!(spend("c/5", fifo(0)).unwrap_err().to_string().ends_with("2000000 entries"));
    }

    #[test]
    fn the_last_header_of_a_hard_link_holds_for_all_its_names() {
        let link = |mode| Member::HardLink { target: TreePath::new("a"), meta: Meta::with_mode(mode) };
        let members = [
            ("a", Member::Entry(fifo(0o600))),
            ("b", link(0o640)),
            ("c", link(0o644)),
            ("b", Member::Entry(fifo(0o400))),
        ];
        let archive = Archive {
            members: members.into_iter().map(|(path, member)| (TreePath::new(path), member)).collect(),
            link_scope: 1,
            plain: Plain { diff_id: Digest::of(b""), size: 0 },
        };
        let mut tree = Tree::default();
        archive.apply(&mut tree, &TreePath::root(), None, &Meta::default()).unwrap();
        let mode = |path| tree.get(&TreePath::new(path)).unwrap().unwrap().entry.meta.mode;
        assert_eq!(["a", "b", "c"].map(mode), [0o644, 0o400, 0o644]);
    }
}
