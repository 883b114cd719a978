//! The mounts of a RUN without mounting: each is put at its target for the command, and taken away again.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_plan::MountOwner;
use overply_store::{NamedLock, Store};
use overply_tree::{ContentReader, Directory, Meta, Node, Tree, TreePath};

use super::files::{self, Handle, exchange};
use super::home::MOUNTS;
use super::scan::{DirectoryReader, Scanner};
use super::stamps::Stamps;
use crate::executor::{AgentRelay, hand_over};
use crate::{BuildError, Mount, MountSource, Result};

const TMPFS: MountOwner = MountOwner { uid: 0, gid: 0, mode: 0o1777 };
const STUB: MountOwner = MountOwner { uid: 0, gid: 0, mode: 0o755 };

pub(super) struct Mounts<'a> {
    content: Arc<dyn ContentReader + Send>,
    /// Parents first, each with its resolved target and, for an agent, a hold on its socket.
    wanted: Vec<(TreePath, &'a Mount<'a>, Option<Handle>)>,
    placed: Vec<Placed>,
    relays: Vec<AgentRelay>,
    /// A cache can be in only one place.
    _locks: Vec<NamedLock>,
}

struct Placed {
    target: TreePath,
    /// Held, so that it is found even if the command renames a directory above it.
    parent: Handle,
    kind: Kind,
    /// Where the image's own entry at the target lies meanwhile.
    covered: Option<PathBuf>,
}

enum Kind {
    /// A missing directory above a target. It stays if the command puts something there.
    Stub,
    Discarded,
    Secret(Handle),
    /// With its directory in the store.
    Cache(PathBuf),
}

impl<'a> Mounts<'a> {
    /// Comes while the container's own files are in their places.
    pub fn prepare(store: &Store, tree: &Tree, mounts: &'a [Mount<'a>]) -> Result<Self> {
        let (mut wanted, mut caches) = (Vec::new(), Vec::new());
        for mount in mounts {
            let mut agent = None;
            match &mount.source {
                MountSource::Agent { socket, .. } => {
                    agent = Some(Handle::open(socket).or_cannot("open", socket.display())?)
                }
                MountSource::Cache(directory) if caches.contains(&directory) => {
                    return Err(BuildError::Refused(
                        "the in-place engine cannot mount one cache twice in a step".into(),
                    ));
                }
                MountSource::Cache(directory) => caches.push(directory),
                _ => {}
            }
            wanted.push((tree.resolve(&TreePath::new(mount.target))?, mount, agent));
        }
        wanted.sort_by(|left, right| left.0.cmp(&right.0));
        caches.sort();
        // Another container may have the store at another path.
        let lock = |cache: &&PathBuf| store.lock(&format!("lend {:?}", cache.strip_prefix(store.root())));
        let _locks = caches.iter().map(lock).collect::<Result<_, _>>()?;
        files::make_empty(Path::new(MOUNTS))?;
        Ok(Self {
            content: store.snapshots().content()?,
            wanted,
            placed: Vec::new(),
            relays: Vec::new(),
            _locks,
        })
    }

    pub fn targets(&self) -> Vec<&TreePath> {
        self.wanted.iter().map(|(target, ..)| target).collect()
    }

    /// Whatever comes of it, [`Mounts::remove`] must follow.
    pub fn place(&mut self, stamps: &mut Stamps) -> Result<()> {
        for index in 0..self.wanted.len() {
            let (target, mount) = (self.wanted[index].0.clone(), self.wanted[index].1);
            let mut above: Vec<TreePath> = std::iter::successors(target.parent(), TreePath::parent).collect();
            above.retain(|path| !files::exists(&absolute(path)));
            for stub in above.iter().rev() {
                self.create(stub, stamps, |_, path| make_directory(path, STUB).map(|()| Kind::Stub))?;
            }
            self.create(&target, stamps, |mounts, path| mounts.fill(index, mount, path))?;
        }
        Ok(())
    }

    fn create(
        &mut self,
        target: &TreePath,
        stamps: &mut Stamps,
        fill: impl FnOnce(&mut Self, &Path) -> Result<Kind>,
    ) -> Result<()> {
        let (path, directory) = (absolute(target), absolute(&target.parent().unwrap_or_default()));
        let parent = Handle::open(&directory).or_cannot("mount on", target)?;
        let covered = files::exists(&path).then(|| Path::new(MOUNTS).join(self.placed.len().to_string()));
        let filled = files::keeping_time(&directory, || {
            covered.iter().try_for_each(|covered| stamps.rename(&path, covered))?;
            Ok(fill(self, &path))
        });
        let (kind, outcome) = match filled.or_cannot("mount on", target)? {
            Ok(kind) => (kind, Ok(())),
            Err(error) => (Kind::Discarded, Err(error)),
        };
        self.placed.push(Placed { target: target.clone(), parent, kind, covered });
        outcome
    }

    fn fill(&mut self, index: usize, mount: &Mount<'_>, path: &Path) -> Result<Kind> {
        match &mount.source {
            MountSource::Snapshot { snapshot, path: source } => {
                let missing = || BuildError::Refused(format!("there is no {source} to mount"));
                write_node(
                    snapshot.tree().get(source)?.ok_or_else(missing)?,
                    Path::new(MOUNTS),
                    path,
                    &*self.content,
                )?;
            }
            MountSource::Cache(cache) if mount.read_only => self.copy(cache, Path::new(MOUNTS), path)?,
            MountSource::Cache(cache) => {
                // An empty directory stays in the store, so a kill leaves a cache that is still valid.
                fs::create_dir(path)
                    .and_then(|()| files::set_meta(path, &files::read_meta(cache)?))
                    .or_cannot("mount on", path.display())?;
                if exchange(cache, path).is_err() {
                    self.copy(cache, Path::new(MOUNTS), path)?;
                }
                return Ok(Kind::Cache(cache.clone()));
            }
            MountSource::Tmpfs { .. } => make_directory(path, TMPFS)?,
            MountSource::File { content, owner } => {
                let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
                file.and_then(|mut file| file.write_all(content)).or_cannot("write", path.display())?;
                hand_over(path, *owner)?;
                return Ok(Kind::Secret(Handle::open(path).or_cannot("open", path.display())?));
            }
            MountSource::Agent { socket, owner } => {
                let agent = self.wanted[index].2.as_ref().map_or_else(|| socket.to_path_buf(), Handle::path);
                self.relays.push(AgentRelay::start(path, agent)?);
                hand_over(path, *owner)?;
            }
        }
        Ok(Kind::Discarded)
    }

    /// Takes all away, even if one fails.
    pub fn remove(mut self, stamps: &mut Stamps) -> Result<()> {
        let placed = std::mem::take(&mut self.placed);
        placed.into_iter().rev().map(|placed| self.remove_one(placed, stamps)).fold(Ok(()), Result::and)
    }

    fn remove_one(
        &self,
        Placed { target, parent, kind, covered }: Placed,
        stamps: &mut Stamps,
    ) -> Result<()> {
        let path = parent.path().join(OsStr::from_bytes(target.name()));
        let mut saved = Ok(());
        let removed = files::keeping_time(&parent.path(), || {
            match &kind {
                Kind::Stub => return fs::remove_dir(&path),
                Kind::Cache(cache) if files::is_directory(&path) && exchange(cache, &path).is_err() => {
                    saved = self.copy(&path, cache.parent().unwrap_or(cache), cache);
                }
                _ => {}
            }
            files::remove(&path)?;
            covered.iter().try_for_each(|covered| stamps.rename(covered, &path))
        });
        match (kind, removed) {
            (Kind::Secret(file), _) if file.0.metadata().is_ok_and(|found| found.nlink() > 0) => {
                File::create(file.path()).or_cannot("erase the secret at", &target)?;
                Err(BuildError::Refused(format!("the step moved or linked {target}, which is only mounted")))
            }
            // The command has used the directory, or removed the one above it.
            (_, Err(error))
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty | ErrorKind::NotADirectory
                ) =>
            {
                saved
            }
            (_, removed) => saved.and(Ok(removed.or_cannot("unmount", &target)?)),
        }
    }

    /// For a cache on another filesystem than the root.
    fn copy(&self, from: &Path, beside: &Path, to: &Path) -> Result<()> {
        let reader = &DirectoryReader::open(from, &*self.content)?;
        let before =
            &Tree::new(files::read_meta(from).or_cannot("read", from.display())?, Directory::default());
        let (tree, _) =
            Scanner { before, stamps: &Stamps::default(), off_disk: &HashSet::new(), reader }.scan()?;
        write_node(tree.root(), beside, to, reader)
    }
}

/// Writes `node` into a new directory in `beside`, and then puts it at `to` in one step.
fn write_node(node: &Node, beside: &Path, to: &Path, reader: &dyn ContentReader) -> Result<()> {
    let staging = tempfile::tempdir_in(beside).or_cannot("create a directory in", beside.display())?;
    let named = Node { name: b"mounted".as_slice().into(), ..node.clone() };
    let tree = Tree::new(Meta::default(), Directory::new(vec![named.into()]));
    files::write(staging.path(), &mut overply_tree::diff(&Tree::default(), &tree)?, reader)?;
    let written = staging.path().join("mounted");
    let replace =
        || exchange(&written, to).or_else(|_| files::remove(to).and_then(|()| fs::rename(&written, to)));
    Ok(replace().or_cannot("write", to.display())?)
}

fn make_directory(path: &Path, owner: MountOwner) -> Result<()> {
    fs::create_dir(path).or_cannot("create", path.display())?;
    hand_over(path, owner)
}

fn absolute(path: &TreePath) -> PathBuf {
    Path::new("/").join(OsStr::from_bytes(path.as_bytes()))
}
