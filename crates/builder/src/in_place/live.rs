//! The one tree that is on disk. It is moved to each command's parent by writing only what differs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use overply_disk::OrDiskError;
use overply_store::{Snapshot, Store};
use overply_tree::{Change, ContentReader, Entry, Meta, Tree, TreePath};
use rayon::prelude::*;
use rustix::fs::{AtFlags, StatxFlags};
use rustix::io::Errno;

use super::files;
use super::home::TREE;
use super::mount_table::refuse_mounts_in;
use super::scan::{DirectoryReader, Scanner};
use super::stamps::{Stamp, Stamps};
use crate::{Ran, Result};

pub(super) struct LiveTree {
    tree: Tree,
    pub stamps: Stamps,
    /// Devices that this container may not create.
    off_disk: HashSet<TreePath>,
    /// See [`super::scan::Findings::strays`].
    strays: Vec<TreePath>,
}

impl LiveTree {
    pub fn empty() -> Result<Self> {
        files::make_empty(Path::new(TREE))?;
        Ok(Self {
            tree: Tree::default(),
            stamps: Stamps::new()?,
            off_disk: HashSet::new(),
            strays: Vec::new(),
        })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn move_to(&mut self, target: &Tree, content: &dyn ContentReader) -> Result<()> {
        let mut removed = HashSet::new();
        for path in std::mem::take(&mut self.strays) {
            let remove = || files::remove(&on_disk(&path));
            files::keeping_time(&on_disk(&path.parent().unwrap_or_default()), remove)
                .or_cannot("remove", &path)?;
            self.tree.remove(&path)?;
            removed.insert(path);
        }
        let mut changes = overply_tree::diff(&self.tree, target)?;
        // New files would inherit a directory's group and default ACL, so each gets its own metadata last.
        let plain = Meta::with_mode(0o755);
        files::set_meta(Path::new(TREE), &plain).or_cannot("prepare", TREE)?;
        for change in &changes {
            let path = change.path();
            let Some(old) = self.tree.get(path)? else { continue };
            if old.entry.is_directory() && change.entry().is_some_and(Entry::is_directory) {
                files::set_meta(&on_disk(path), &plain).or_cannot("write", path)?;
            } else {
                removed.insert(path.clone());
            }
        }
        removed
            .par_iter()
            .try_for_each(|path| files::remove_tree(&on_disk(path)).or_cannot("remove", path))?;
        changes.retain(|change| change.entry().is_some());
        files::write(Path::new(TREE), &mut changes, content)?;
        files::set_meta(Path::new(TREE), &target.root().entry.meta).or_cannot("prepare", TREE)?;
        self.tree = target.clone();
        self.stamp(&changes, &removed)
    }

    fn stamp(&mut self, written: &[Change], removed: &HashSet<TreePath>) -> Result<()> {
        let is_gone = |path: &TreePath| {
            !removed.is_empty()
                && std::iter::successors(Some(path.clone()), TreePath::parent)
                    .any(|part| removed.contains(&part))
        };
        let root = overply_disk::open_directory(Path::new(TREE))?;
        let leaves = written.par_iter().filter(|change| !change.entry().is_some_and(Entry::is_directory));
        let stamp = |path: &TreePath| match rustix::fs::statx(
            &root,
            path.as_path(),
            AtFlags::SYMLINK_NOFOLLOW,
            StatxFlags::BASIC_STATS,
        ) {
            Err(Errno::NOENT) => Ok(Err(path.clone())),
            found => found.map(|stat| Ok(Stamp::new(path.clone(), &stat))).or_cannot("read", path),
        };
        let found = leaves.map(|change| stamp(change.path())).collect::<Result<Vec<_>, _>>()?;
        self.off_disk.retain(|path| !is_gone(path));
        self.off_disk.extend(found.iter().filter_map(|found| found.as_ref().err().cloned()));
        self.stamps.update(is_gone, found.into_iter().flatten().collect());
        Ok(())
    }

    /// Stores what a command has changed, before the next one can overwrite it.
    pub fn seal(&mut self, store: &Store, parent: &Snapshot) -> Result<Ran> {
        refuse_mounts_in(Path::new(TREE))?;
        let content = store.snapshots().content()?;
        let reader = &DirectoryReader::open(Path::new(TREE), &*content)?;
        let scanner = Scanner { before: &self.tree, stamps: &self.stamps, off_disk: &self.off_disk, reader };
        let (tree, findings) = scanner.scan()?;
        self.stamps.update(|_| true, findings.stamps);
        let changes = overply_tree::diff(parent.tree(), &tree)?;
        drop(tree);
        let snapshot = store.snapshots().write_changes(parent, changes, reader, false)?.snapshot;
        (self.tree, self.strays) = (snapshot.tree().clone(), findings.strays);
        Ok(Ran { is_peculiar: findings.went_through_a_link, ..(snapshot, findings.effects).into() })
    }
}

fn on_disk(path: &TreePath) -> PathBuf {
    Path::new(TREE).join(path.as_path())
}
