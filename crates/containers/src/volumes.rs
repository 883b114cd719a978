//! Volumes: directories of the host's filesystem that outlive containers.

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
        overply_store::disk_usage(&self.volume_path(name))
    }

    /// Gives the name. A volume that exists stays as it is; one without a name is anonymous.
    pub fn create_volume(&self, name: Option<&str>) -> Result<String> {
        let chosen = name.map_or_else(names::random_id, |name| Ok(name.to_owned()))?;
        names::check_name("volume", &chosen)?;
        self.ensure_volume(&chosen, name.is_none(), &self.lock_records()?)?;
        Ok(chosen)
    }

    /// Gives whether it is new.
    pub(crate) fn ensure_volume(&self, name: &str, anonymous: bool, _records: &NamedLock) -> Result<bool> {
        let path = self.volume_path(name);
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

    /// Gives an empty volume the files, owner and mode of the image's directory at `target`.
    pub(crate) fn fill_volume(&self, name: &str, image: &Tree, target: &str) -> Result<()> {
        let source = image.resolve(&TreePath::new(target)).and_then(|path| image.get(&path))?;
        let Some(source) = source.filter(|node| node.entry.is_directory()) else { return Ok(()) };
        let _filling = self.store.lock(&format!("volume {name}"))?;
        let data = self.volume_path(name);
        if fs::read_dir(&data).or_cannot("read", data.display())?.next().is_some() {
            return Ok(());
        }
        // Written aside, so that an interrupted copy leaves the volume empty and is made again.
        let aside = self.volume_directory(name).join("draft");
        remove_directory(&aside)?;
        fs::create_dir(&aside).or_cannot("create", aside.display())?;
        let copy = Node { name: DATA.as_bytes().into(), ..Node::clone(source) };
        let tree = Tree::new(Meta::default(), Directory::new(vec![Arc::new(copy)]));
        let changes = overply_tree::diff(&Tree::default(), &tree)?;
        let root = overply_disk::open_directory(&aside)?;
        let options = WriteOptions { keep_owners: true, ..WriteOptions::default() };
        overply_disk::write_changes(root.as_fd(), &changes, &*self.store.snapshots().content()?, options)?;
        if source.contents.totals().bytes > 0 {
            // A database takes the files that it finds to be on disk already.
            rustix::fs::syncfs(&root).or_cannot("sync", aside.display())?;
        }
        move_contents(&aside.join(DATA), &data).or_cannot("fill", data.display())?;
        Ok(remove_directory(&aside)?)
    }

    pub(crate) fn volume_directories(&self) -> PathBuf {
        self.store.root().join("volumes")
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
