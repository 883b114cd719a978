//! Putting what was selected into the destination's tree, by BuildKit's rules. No byte moves yet.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_dockerfile::Chmod;
use overply_image::Digest;
use overply_image::layer::Dialect;
use overply_store::{Archive, StagingFile, Store};
use overply_tree::{ContentHasher, Directory, LinkId, Meta, Node, Timestamp, Tree, TreePath};

use super::select::Item;
use crate::reader::Reader;
use crate::{BuildError, Result};

pub(crate) struct Destination<'a> {
    pub path: TreePath,
    /// It was written with a trailing slash.
    pub is_directory: bool,
    pub owner: Option<(u32, u32)>,
    pub chmod: Option<&'a Chmod>,
    /// Keeps the hard links of this copy apart from those of any other.
    pub link_scope: Digest,
}

/// The new id of each inode that has several names among the copied files.
type Links = HashMap<LinkId, Option<LinkId>>;

impl Destination<'_> {
    /// `number` is the item's position among those of the step.
    pub fn place(&self, tree: &mut Tree, item: &Item, number: usize) -> Result<()> {
        let node = self.adjusted(&item.node, &self.links(&item.node, number)?)?;
        let path = tree.resolve(&self.path)?;
        let existing = tree.get(&path)?.map(|node| node.entry.is_directory());
        if node.entry.is_directory() {
            if existing == Some(false) {
                return Err(BuildError::DirectoryOverFile(path));
            }
            // The root of a tree has no time of its own.
            let mtime = if node.name.is_empty() { Timestamp::now() } else { node.entry.meta.mtime };
            let owners = owners_of_implied(tree, &path, item)?;
            merge(self.open(tree, &path, mtime)?, &node.contents, &path)?;
            for (directory, owner) in owners {
                let meta = &mut tree.make_directories(&directory, &Meta::default())?.entry.meta;
                (meta.uid, meta.gid) = owner;
            }
            return Ok(());
        }
        let (directory, node) = match path.parent().filter(|_| !self.is_directory && existing != Some(true)) {
            Some(parent) => (parent, Arc::new(Node::new(path.name(), node.entry.clone()))),
            None => (path, node),
        };
        merge(self.open(tree, &directory, Timestamp::now())?, &Directory::new(vec![node]), &directory)
    }

    /// Does nothing unless the item is an archive to extract. Its files are in the staging file that this gives.
    pub fn unpack(
        &self,
        tree: &mut Tree,
        item: &Item,
        reader: &Reader<'_>,
        store: &Store,
    ) -> Result<Option<StagingFile>> {
        let is_archive = |file: &&_| item.unpack && overply_image::is_archive(reader.stream(file));
        let Some(file) = item.node.entry.file().filter(is_archive) else { return Ok(None) };
        let (mut staging, path) = (StagingFile::new(store.snapshots())?, tree.resolve(&self.path)?);
        tree.make_directories(&path, &new_directory(tree, &path, self.owner, 0o755)?)?;
        // Directories that the archive only implies are root's, whatever `--chown` says.
        let implied = new_directory(tree, &path, Some((0, 0)), 0o755)?;
        let name = String::from_utf8_lossy(&item.node.name).into_owned();
        let mut input = Hashing { input: reader.stream(file), hasher: ContentHasher::default() };
        let archive = Archive::read(&mut staging, &mut input, Dialect::Archive);
        archive
            .and_then(|archive| archive.apply(tree, &path, self.owner, &implied))
            .map_err(|source| BuildError::Unpack { name: name.clone(), source })?;
        if reader.context().is_some() {
            // The key must be that of these very bytes, even if the file is being replaced.
            io::copy(&mut input, &mut io::sink()).or_cannot("read", name)?;
            reader.confirm(file, input.hasher.finish())?;
        }
        Ok(Some(staging))
    }

    /// The contents of the directory at `path`, which is created if it is missing.
    fn open<'t>(&self, tree: &'t mut Tree, path: &TreePath, mtime: Timestamp) -> Result<&'t mut Directory> {
        let mode = self.chmod.and_then(Chmod::octal).map_or(0o755, |mode| mode & 0o777);
        let directory = tree.make_directories(path, &new_directory(tree, path, self.owner, mode)?)?;
        directory.entry.meta.mtime = mtime;
        Ok(&mut directory.contents)
    }

    /// A group's id comes from its names, so that it differs from an earlier copy's only if they do.
    fn links(&self, node: &Node, number: usize) -> Result<Links> {
        fn collect(node: &Node, path: &TreePath, groups: &mut HashMap<LinkId, Vec<TreePath>>) -> Result<()> {
            if let Some(link) = node.entry.link {
                groups.entry(link).or_default().push(path.clone());
            }
            let matters = |child: &&Arc<Node>| child.entry.is_directory() || child.entry.link.is_some();
            let mut children = node.contents.children()?.iter().filter(matters);
            children.try_for_each(|child| collect(child, &path.join(&child.name), groups))
        }
        let mut groups = HashMap::new();
        collect(node, &TreePath::root(), &mut groups)?;
        let id = |names: &[TreePath]| {
            let mut hasher = blake3::Hasher::new_keyed(self.link_scope.as_bytes());
            hasher.update(&number.to_le_bytes());
            for name in names {
                hasher.update(name.as_bytes()).update(b"\0");
            }
            LinkId(u64::from_le_bytes(
                hasher.finalize().as_bytes().first_chunk().copied().unwrap_or_default(),
            ))
        };
        Ok(groups.into_iter().map(|(link, names)| (link, (names.len() > 1).then(|| id(&names)))).collect())
    }

    fn adjusted(&self, node: &Arc<Node>, links: &Links) -> Result<Arc<Node>> {
        if self.owner.is_none() && self.chmod.is_none() && links.is_empty() {
            return Ok(node.clone());
        }
        let mut entry = node.entry.clone();
        entry.link = entry.link.and_then(|link| *links.get(&link)?);
        (entry.meta.uid, entry.meta.gid) = self.owner.unwrap_or((entry.meta.uid, entry.meta.gid));
        if let Some(chmod) = self.chmod.filter(|_| !matches!(entry.kind, overply_tree::Kind::Symlink(_))) {
            entry.meta.mode = chmod.apply(entry.meta.mode, entry.is_directory());
        }
        let children = node.contents.children()?.iter().map(|child| self.adjusted(child, links));
        let contents = Directory::new(children.collect::<Result<_>>()?);
        Ok(Arc::new(Node { name: node.name.clone(), entry, contents }))
    }
}

struct Hashing<R> {
    input: R,
    hasher: ContentHasher,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}

/// What `mkdir -p`, then `chown` if there is an `owner`, gives the missing directories of `path`.
pub(crate) fn new_directory(
    tree: &Tree,
    path: &TreePath,
    owner: Option<(u32, u32)>,
    mode: u32,
) -> Result<Meta> {
    const SET_GID: u32 = 0o2000;
    let mut meta = Meta { mtime: Timestamp::now(), ..Meta::with_mode(mode) };
    for ancestor in std::iter::successors(Some(path.clone()), TreePath::parent) {
        if let Some(nearest) = tree.get(&ancestor)? {
            if nearest.entry.meta.mode & SET_GID != 0 {
                (meta.mode, meta.gid) = (mode | SET_GID, nearest.entry.meta.gid);
            }
            break;
        }
    }
    (meta.uid, meta.gid) = owner.unwrap_or((meta.uid, meta.gid));
    Ok(meta)
}

/// A directory that exists keeps its owner if the item at `path` only passes through it.
fn owners_of_implied(tree: &Tree, path: &TreePath, item: &Item) -> Result<Vec<(TreePath, (u32, u32))>> {
    let mut owners = Vec::new();
    for directory in item.implied.iter().map(|implied| path.join(implied.as_bytes())) {
        if let Some(found) = tree.get(&directory)?.filter(|found| found.entry.is_directory()) {
            owners.push((directory, (found.entry.meta.uid, found.entry.meta.gid)));
        }
    }
    Ok(owners)
}

/// Directories merge and take the source's metadata. Nothing may turn a directory into a file, or back.
fn merge(target: &mut Directory, source: &Directory, directory: &TreePath) -> Result<()> {
    if target.children()?.is_empty() {
        *target = source.clone();
        return Ok(());
    }
    for child in source.children()? {
        let path = || directory.join(&child.name);
        let existing = target.get(&child.name)?.map(|node| node.entry.is_directory());
        match (existing, child.entry.is_directory()) {
            (Some(false), true) => return Err(BuildError::DirectoryOverFile(path())),
            (Some(true), false) => return Err(BuildError::FileOverDirectory(path())),
            (Some(true), true) => {
                let Some(existing) = target.get_mut(&child.name)? else { continue };
                existing.entry = child.entry.clone();
                merge(&mut existing.contents, &child.contents, &path())?;
            }
            _ => target.insert(child.clone())?,
        }
    }
    Ok(())
}
