//! Reading a real directory as a tree, beside the tree that it held before.
//!
//! Every name is looked at once. A file is opened only if its inode was touched and it may still hold known
//! bytes, as after a rename or a `chown`; then it keeps their place in the store.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use overply_disk::{HostEntry, OrDiskError};
use overply_tree::{
    Cause, ContentReader, Directory, Effect, Entry, FileData, Kind, LayerId, LinkId, Location, Node,
    OpenContent, Placement, Timestamp, Totals, Tree, TreePath,
};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::files::{CAPABILITY, may_set_capabilities};
use super::stamps::{Stamp, Stamps};
use crate::Result;

/// Stands for the scanned directory in placements. A snapshot's id is random.
const SCANNED: LayerId = LayerId(0);

/// Reads the files of a scanned tree: new bytes from the directory, and others from the store.
pub(super) struct DirectoryReader<'a> {
    root: OwnedFd,
    store: &'a dyn ContentReader,
}

impl<'a> DirectoryReader<'a> {
    pub fn open(directory: &Path, store: &'a dyn ContentReader) -> Result<Self> {
        Ok(Self { root: overply_disk::open_directory(directory)?, store })
    }

    fn open_scanned(&self, file: &FileData) -> Option<io::Result<std::fs::File>> {
        let Placement::Whole(Location { layer: SCANNED, path, .. }) = &file.placement else { return None };
        Some(overply_disk::open_file_beneath(&self.root, path.as_path()))
    }
}

impl ContentReader for DirectoryReader<'_> {
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self.open_scanned(file) {
            Some(opened) => opened?.read_exact_at(buffer, offset),
            None => self.store.read_at(file, offset, buffer),
        }
    }

    fn open_whole(&self, file: &FileData) -> io::Result<Option<OpenContent>> {
        match self.open_scanned(file) {
            Some(opened) => Ok(Some((Arc::new(opened?), 0))),
            None => self.store.open_whole(file),
        }
    }
}

#[derive(Default)]
pub(super) struct Findings {
    pub effects: Vec<Effect>,
    pub stamps: Vec<Stamp>,
    /// What must not stay on disk as it is: sockets, and files that have a name outside the directory.
    pub strays: Vec<TreePath>,
    /// Whether a change reached other names of an old file. In a mounted layer, it would have split them.
    pub went_through_a_link: bool,
    /// The names of each new group of links, with the number that its inode has.
    groups: HashMap<LinkId, (u32, Vec<TreePath>)>,
}

pub(super) struct Scanner<'a> {
    pub before: &'a Tree,
    pub stamps: &'a Stamps,
    /// Entries of `before` that could not be created, and so have not been deleted.
    pub off_disk: &'a HashSet<TreePath>,
    pub reader: &'a DirectoryReader<'a>,
}

struct Scan<'a> {
    given: &'a Scanner<'a>,
    link_scope: u64,
    sees_capabilities: bool,
    findings: Mutex<Findings>,
}

impl Scanner<'_> {
    pub fn scan(&self) -> Result<(Tree, Findings)> {
        let Timestamp { seconds, nanos } = Timestamp::now();
        let link_scope = seconds.cast_unsigned() << 30 | u64::from(nanos);
        let scan = Scan {
            given: self,
            link_scope,
            sees_capabilities: may_set_capabilities(),
            findings: Mutex::default(),
        };
        let root = self.before.root();
        let contents = scan.read_directory(self.reader.root.as_fd(), &TreePath::root(), &root.contents)?;
        let (mut tree, mut findings) =
            (Tree::new(root.entry.meta.clone(), contents), scan.findings.into_inner());
        let groups = std::mem::take(&mut findings.groups).into_values();
        for (_, names) in groups.filter(|(links, names)| names.len() < *links as usize) {
            if let [alone] = &names[..]
                && let Some(node) = tree.get(alone)?
            {
                tree.put(alone, Entry { link: None, ..node.entry.clone() })?;
            }
            findings.strays.extend(names);
        }
        overply_tree::settle_effects(&mut findings.effects);
        Ok((tree, findings))
    }
}

impl Scan<'_> {
    /// Gives `before` itself if nothing beneath it has changed.
    fn read_directory(
        &self,
        directory: BorrowedFd<'_>,
        path: &TreePath,
        before: &Directory,
    ) -> Result<Directory> {
        let (names, old) =
            (overply_disk::list_directory(directory).or_cannot("read", path)?, before.children_in_passing()?);
        let read = |name: CString| {
            let same =
                old.binary_search_by(|node| (*node.name).cmp(name.as_bytes())).ok().map(|index| &old[index]);
            self.read_child(directory, path.join(name.as_bytes()), name, same).transpose()
        };
        let mut children = names.into_par_iter().filter_map(read).collect::<Result<Vec<_>>>()?;
        children.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        if children.len() == old.len() && children.iter().zip(&*old).all(|(new, old)| Arc::ptr_eq(new, old)) {
            return Ok(before.clone());
        }
        let is_gone = |node: &&Arc<Node>| children.binary_search_by(|new| new.name.cmp(&node.name)).is_err();
        let (kept, deleted): (Vec<_>, Vec<_>) =
            old.iter().filter(is_gone).partition(|node| self.given.off_disk.contains(&path.join(&node.name)));
        for node in deleted {
            let path = path.join(&node.name);
            self.note(&path, Cause::Deleted { was: path.clone() }, node.totals());
        }
        children.extend(kept.into_iter().cloned());
        Ok(Directory::new(children))
    }

    /// `same` is the node that had this path. It is given back if it is still right.
    fn read_child(
        &self,
        directory: BorrowedFd<'_>,
        path: TreePath,
        name: CString,
        same: Option<&Arc<Node>>,
    ) -> Result<Option<Arc<Node>>> {
        if same.is_none() {
            path.check_limits()?;
        }
        let Some(host) = HostEntry::read(directory, name).or_cannot("read", &path)? else { return Ok(None) };
        if !host.file_type().is_dir() {
            let names = self.given.stamps.names_of(&host.stat);
            let node = self.read_leaf(&host, &path, names, same)?;
            // Old and new stamps are in memory together, so they share their paths.
            let known = names.iter().find(|old| old.path == path);
            let findings = &mut *self.findings.lock();
            match node {
                Some(_) => {
                    findings.stamps.push(Stamp::new(known.map_or(path, |old| old.path.clone()), &host.stat))
                }
                None => findings.strays.push(path),
            }
            return Ok(node);
        }
        let Some(entry) = read_entry(&host, &path)? else { return Ok(None) };
        let same = same.filter(|same| same.entry.is_directory());
        let before = same.map(|same| same.contents.clone()).unwrap_or_default();
        let inner = overply_disk::open_directory_beneath(directory, &*host.name).or_cannot("read", &path)?;
        let contents = self.read_directory(inner.as_fd(), &path, &before)?;
        match same {
            Some(same) if same.entry == entry && contents.is_shared_with(&before) => {
                return Ok(Some(same.clone()));
            }
            Some(_) => {}
            None => self.note(&path, Cause::Added, alone(&entry)),
        }
        Ok(Some(Arc::new(Node { name: path.name().into(), entry, contents })))
    }

    /// `None` for a socket. `names` are those that the inode had.
    fn read_leaf(
        &self,
        host: &HostEntry<'_>,
        path: &TreePath,
        names: &[Stamp],
        same: Option<&Arc<Node>>,
    ) -> Result<Option<Arc<Node>>> {
        let likeness = |old: &&Stamp| (old.path == *path, old.path.name() == path.name());
        let old_path = names.iter().max_by_key(likeness).map(|old| &old.path);
        let origin = match old_path {
            Some(old_path) if old_path == path => same,
            Some(old_path) => self.given.before.get(old_path)?,
            None => None,
        };
        let (entry, kept_bytes) = match origin.filter(|_| self.given.stamps.is_untouched(names, &host.stat)) {
            Some(origin) if old_path == Some(path) => return Ok(Some(origin.clone())),
            Some(origin) => (origin.entry.clone(), true),
            None => {
                let Some(mut entry) = read_entry(host, path)? else { return Ok(None) };
                let kept_bytes = self.recognise(&mut entry, origin).or_cannot("read", path)?;
                let is_intact = kept_bytes && origin.is_some_and(|origin| origin.entry.meta == entry.meta);
                let is_regrouped = !is_intact || names.iter().all(|old| old.links < host.stat.stx_nlink);
                entry.link = entry.link.filter(|_| is_regrouped).map(|link| link.within(self.link_scope));
                let rewritten = same.filter(|same| old_path != Some(path) && same.entry.meta == entry.meta);
                self.recognise(&mut entry, rewritten).or_cannot("read", path)?;

                let findings = &mut *self.findings.lock();
                findings.went_through_a_link |= is_regrouped && names.len() > 1;
                if let Some(link) = entry.link {
                    findings
                        .groups
                        .entry(link)
                        .or_insert((host.stat.stx_nlink, Vec::new()))
                        .1
                        .push(path.clone());
                }
                (entry, kept_bytes)
            }
        };
        if let Some(same) =
            same.filter(|same| (&same.entry.meta, &same.entry.kind) == (&entry.meta, &entry.kind))
            && (entry.link.is_none() || entry.link == same.entry.link)
        {
            return Ok(Some(same.clone()));
        }
        let cause = match old_path.filter(|_| kept_bytes) {
            Some(from) if from != path => Cause::Moved { from: from.clone() },
            Some(_) => Cause::MetadataOnly,
            None => Cause::Added,
        };
        self.note(path, cause, alone(&entry));
        Ok(Some(Arc::new(Node::new(path.name(), entry))))
    }

    /// Whether `entry` has the contents of `old`. If so, it takes their place in the store.
    fn recognise(&self, entry: &mut Entry, old: Option<&Arc<Node>>) -> io::Result<bool> {
        let (Some(Node { entry: old, .. }), reader) = (old.map(|old| &**old), self.given.reader) else {
            return Ok(false);
        };
        let is_same = match (&entry.kind, &old.kind) {
            (Kind::File(new), Kind::File(old)) if new.size == old.size && !new.same_bytes_as(old) => {
                new.identify(reader)? == old.identify(reader)?
            }
            (Kind::File(new), Kind::File(old)) => new.same_bytes_as(old),
            (new, old) => new == old,
        };
        if is_same {
            entry.kind = old.kind.clone();
            // The kernel would have dropped them with a change of owner.
            if !self.sees_capabilities && (entry.meta.uid, entry.meta.gid) == (old.meta.uid, old.meta.gid) {
                let capabilities = old.meta.xattrs.get_key_value(CAPABILITY);
                entry.meta.xattrs.extend(capabilities.map(|(name, value)| (name.clone(), value.clone())));
            }
        }
        Ok(is_same)
    }

    fn note(&self, path: &TreePath, cause: Cause, totals: Totals) {
        self.findings.lock().effects.push(Effect::new(path.clone(), cause, totals));
    }
}

fn read_entry(host: &HostEntry<'_>, path: &TreePath) -> Result<Option<Entry>> {
    let here = || Placement::Whole(Location { layer: SCANNED, path: path.clone(), offset: 0 });
    let read = || host.to_entry(host.carried_xattrs(&host.xattr_names()?)?, here);
    Ok(read().or_cannot("read", path)?)
}

fn alone(entry: &Entry) -> Totals {
    Totals { entries: 1, bytes: entry.size(), longest_path: 0 }
}
