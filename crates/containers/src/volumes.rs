//! Volumes: directories that outlive containers. In a store with a pool, the directory of a container's anonymous
//! volume is a link into it, so that its files can share blocks with the image's.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use overply_disk::{OrDiskError, WriteOptions};
use overply_store::{Held, NamedLock, Record, remove_directory};
use overply_tree::{Directory, Meta, Node, Timestamp, Tree, TreePath};
use serde::{Deserialize, Serialize};

use crate::{Containers, Error, Result, names};

const DATA: &str = "data";
const VOLUMES: &str = "volumes";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Volume {
    pub name: String,
    pub anonymous: bool,
    /// Seconds since 1970.
    pub created: i64,
}

impl Record for Volume {
    const KIND: &'static str = "volume";
    const KEPT: bool = true;

    fn holds(&self) -> Vec<Held> {
        Vec::new()
    }
}

impl Containers<'_> {
    /// Sorted by name.
    pub fn volumes(&self) -> Result<Vec<Volume>> {
        // This removes those of containers with `--rm` that were killed.
        self.list()?;
        let mut volumes: Vec<Volume> =
            self.store.records().list()?.into_iter().map(|(_, volume)| volume).collect();
        volumes.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(volumes)
    }

    pub fn volume(&self, name: &str) -> Result<Volume> {
        self.store.records().peek(name)?.ok_or_else(|| Error::NoSuchVolume(name.to_owned()))
    }

    /// Where the volume's files are on the host.
    pub fn volume_path(&self, name: &str) -> PathBuf {
        self.volume_directory(name).join(DATA)
    }

    /// The disk space that the volume takes.
    pub fn volume_size(&self, name: &str) -> u64 {
        if let Err(error) = self.follow_into_pool(&self.volume_directory(name)) {
            tracing::warn!(%error, name, "the volume counts as empty");
        }
        overply_store::disk_usage(&self.volume_path(name))
    }

    /// Gives the name. A volume that exists stays as it is; one without a name is anonymous.
    pub fn create_volume(&self, name: Option<&str>) -> Result<String> {
        let chosen = name.map_or_else(names::random_id, |name| Ok(name.to_owned()))?;
        names::check_name("volume", &chosen)?;
        self.ensure_volume_directory(&chosen, name.is_none(), &self.lock_records()?)?;
        Ok(chosen)
    }

    /// For a container. Gives whether it is new.
    pub(crate) fn ensure_volume(&self, name: &str, anonymous: bool, records: &NamedLock) -> Result<bool> {
        let directory = self.volume_directory(name);
        if anonymous
            && directory.symlink_metadata().is_err()
            && let Some(pool) = self.store.pool_directory()?
        {
            // Relative, so that a store can be moved.
            let target = Path::new("..").join(pool.file_name().unwrap_or_default()).join(VOLUMES).join(name);
            let link = || {
                fs::create_dir_all(self.volume_directories())?;
                std::os::unix::fs::symlink(target, &directory)?;
                directory.ancestors().skip(1).take(2).try_for_each(|parent| File::open(parent)?.sync_all())
            };
            link().or_cannot("create", directory.display())?;
        }
        self.ensure_volume_directory(name, anonymous, records)
    }

    /// Where a volume's directory really is. If that is in the pool, the pool is mounted.
    pub(crate) fn follow_into_pool(&self, directory: &Path) -> Result<PathBuf> {
        let Ok(target) = fs::read_link(directory) else { return Ok(directory.to_owned()) };
        let pooled = self
            .store
            .pool_directory()?
            .zip(target.file_name())
            .map(|(pool, name)| pool.join(VOLUMES).join(name));
        // Any other link is its owner's way to keep a volume elsewhere.
        Ok(pooled.filter(|_| target.starts_with("..")).unwrap_or_else(|| directory.to_owned()))
    }

    fn ensure_volume_directory(&self, name: &str, anonymous: bool, _records: &NamedLock) -> Result<bool> {
        let path = self.follow_into_pool(&self.volume_directory(name))?.join(DATA);
        if !path.exists() {
            create_durably(&path).or_cannot("create", path.display())?;
        }
        let is_new = self.store.records().peek::<Volume>(name)?.is_none();
        if is_new {
            self.store
                .records()
                .put(name, &Volume { name: name.to_owned(), anonymous, created: Timestamp::now().seconds })?;
        }
        Ok(is_new)
    }

    /// Gives an empty volume the files, owner and mode of the image's directory at `target`, and gives their size.
    pub(crate) fn fill_volume(&self, name: &str, image: &Tree, target: &str) -> Result<u64> {
        let source = image.resolve(&TreePath::new(target)).and_then(|path| image.get(&path))?;
        let Some(source) = source.filter(|node| node.entry.is_directory()) else { return Ok(0) };
        let _filling = self.store.lock(&format!("volume {name}"))?;
        let data = self.volume_path(name);
        if fs::read_dir(&data).or_cannot("read", data.display())?.next().is_some() {
            return Ok(0);
        }
        // Written aside, so that an interrupted copy leaves the volume empty and is made again.
        let aside = self.volume_directory(name).join("draft");
        remove_directory(&aside)?;
        fs::create_dir(&aside).or_cannot("create", aside.display())?;
        let copy = Node { name: DATA.as_bytes().into(), ..Node::clone(source) };
        let tree = Tree::new(Meta::default(), Directory::new(vec![Arc::new(copy)]));
        let changes = overply_tree::diff(&Tree::default(), &tree)?;
        let root = overply_disk::open_directory(&aside)?;
        let options = WriteOptions { keep_owners: true, share_all: true, ..WriteOptions::default() };
        overply_disk::write_changes(root.as_fd(), &changes, &*self.store.snapshots().content()?, options)?;
        if source.contents.totals().bytes > 0 {
            // A database takes the files that it finds to be on disk already.
            rustix::fs::syncfs(&root).or_cannot("sync", aside.display())?;
        }
        move_contents(&aside.join(DATA), &data).or_cannot("fill", data.display())?;
        remove_directory(&aside)?;
        Ok(source.contents.totals().bytes)
    }

    /// Into a new volume, without a sync. Gives the bytes that could not be shared.
    pub(crate) fn duplicate_volume(&self, from: &str, to: &str) -> Result<u64> {
        Ok(overply_disk::duplicate_directory(&self.volume_directory(from), &self.volume_directory(to), DATA)?)
    }

    pub(crate) fn volume_directories(&self) -> PathBuf {
        self.store.root().join(VOLUMES)
    }

    pub(crate) fn volume_directory(&self, name: &str) -> PathBuf {
        self.volume_directories().join(name)
    }
}

fn create_durably(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    path.ancestors().skip(1).take(3).try_for_each(|directory| File::open(directory)?.sync_all())
}

/// `to` itself stays, because another container may have it mounted.
fn move_contents(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.metadata()?;
    std::os::unix::fs::chown(to, Some(metadata.uid()), Some(metadata.gid()))?;
    fs::set_permissions(to, metadata.permissions())?;
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        fs::rename(entry.path(), to.join(entry.file_name()))?;
    }
    File::open(to)?.sync_all()
}
