//! Exchanging the container's files for the stage's, and back.
//!
//! A *kept* path stays where it is. The directories above one are *shared*: they stay too, and their other
//! entries and their metadata are exchanged. The container's files are only ever renamed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use overply_disk::OrDiskError;

use super::files::{self, Handle};
use super::home::{JOURNAL, POD, TAKEN, TREE};
use super::stamps::Stamps;
use crate::{BuildError, Result};

pub(super) struct Swap {
    kept: BTreeSet<PathBuf>,
    /// From the root down.
    shared: BTreeSet<PathBuf>,
}

impl Swap {
    /// The paths are absolute, and lead through no symlink.
    pub fn new(all: Vec<PathBuf>) -> Self {
        let is_outermost =
            |path: &&PathBuf| !all.iter().any(|other| other != *path && path.starts_with(other));
        let kept: BTreeSet<PathBuf> = all.iter().filter(is_outermost).cloned().collect();
        let shared = kept.iter().flat_map(|path| path.ancestors().skip(1)).map(Path::to_owned).collect();
        Self { kept, shared }
    }

    /// Gives the container its files back after a build that was killed.
    pub fn recover() -> Result<()> {
        let journal = match fs::read(JOURNAL) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            journal => journal.or_cannot("read", JOURNAL)?,
        };
        let kept = journal.split(|byte| *byte == 0).map(|path| OsStr::from_bytes(path).into());
        Self::new(kept.collect()).give_back(&mut Stamps::default())
    }

    /// Whatever comes of it, [`Swap::give_back`] must follow.
    pub fn set_aside(&self) -> Result<()> {
        let journal: Vec<&[u8]> = self.kept.iter().map(|path| path.as_os_str().as_bytes()).collect();
        let draft = Path::new(JOURNAL).with_extension("new");
        fs::write(&draft, journal.join(&0))
            .and_then(|()| fs::rename(&draft, JOURNAL))
            .or_cannot("write", JOURNAL)?;
        for directory in &self.shared {
            let mirror = within(POD, directory);
            fs::create_dir_all(directory)
                .and_then(|()| fs::create_dir_all(&mirror))
                .and_then(|()| files::set_meta(&mirror, &files::read_meta(directory)?))
                .or_cannot("set aside", directory.display())?;
        }
        self.transfer("/", POD, &mut files::move_entry)
    }

    /// As [`Swap::set_aside`], and then the stage's files take their place.
    pub fn take(&self, stamps: &mut Stamps) -> Result<Anchors> {
        self.set_aside()?;
        fs::write(TAKEN, "").or_cannot("create", TAKEN)?;
        self.transfer(TREE, "/", &mut |from, to| stamps.rename(from, to))?;
        let anchor =
            |path: &PathBuf| Some((path.clone(), Handle::open(path).ok().filter(|_| !path.is_symlink())?));
        Ok(Anchors(self.shared.iter().chain(&self.kept).filter_map(anchor).collect()))
    }

    /// The shared directories that only the container has. Ask after [`Swap::take`].
    pub fn lent(&self) -> Lent {
        let lent = self.shared.iter().filter(|directory| !files::is_directory(&within(TREE, directory)));
        Lent(lent.map(|directory| (directory.clone(), files::ctime(directory))).collect())
    }

    pub fn give_back(&self, stamps: &mut Stamps) -> Result<()> {
        if files::exists(Path::new(TAKEN)) {
            self.transfer("/", TREE, &mut |from, to| stamps.rename(from, to))?;
            fs::remove_file(TAKEN).or_cannot("remove", TAKEN)?;
        }
        self.transfer(POD, "/", &mut files::move_entry)?;
        for mirror in
            self.shared.iter().rev().map(|directory| within(POD, directory)).filter(|mirror| mirror.exists())
        {
            fs::remove_dir(&mirror).or_cannot("remove", mirror.display())?;
        }
        Ok(files::remove(Path::new(JOURNAL)).or_cannot("remove", JOURNAL)?)
    }

    /// A shared directory that `to` lacks is made only if something moves into it.
    fn transfer(
        &self,
        from: &str,
        to: &str,
        rename: &mut dyn FnMut(&Path, &Path) -> io::Result<()>,
    ) -> Result<()> {
        let mut metas = Vec::new();
        for directory in &self.shared {
            let (source, destination) = (within(from, directory), within(to, directory));
            if !files::is_directory(&source) {
                continue;
            }
            metas.push((directory, files::read_meta(&source).or_cannot("read", directory.display())?));
            for name in files::list(&source).or_cannot("read", directory.display())? {
                let path = directory.join(&name);
                if self.kept.contains(&path)
                    || (self.shared.contains(&path) && files::is_directory(&source.join(&name)))
                {
                    continue;
                }
                let moved = fs::create_dir_all(&destination)
                    .and_then(|()| rename(&source.join(&name), &destination.join(&name)));
                if moved.as_ref().is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
                    return Err(in_the_way(&path));
                }
                moved.or_cannot("move", path.display())?;
            }
        }
        for (directory, meta) in
            metas.iter().filter(|(directory, _)| files::is_directory(&within(to, directory)))
        {
            files::set_meta(&within(to, directory), meta).or_cannot("write", directory.display())?;
        }
        Ok(())
    }
}

pub(super) fn in_the_way(path: &Path) -> BuildError {
    BuildError::Refused(format!(
        "this step needs {} for itself, but the in-place engine cannot move what this container has there: \
         mount volumes and keep the store at paths that the image does not use",
        path.display()
    ))
}

fn within(root: &str, path: &Path) -> PathBuf {
    Path::new(root).join(path.strip_prefix("/").unwrap_or(path))
}

/// A command finds these directories although its stage lacks them, so its `mkdir -p` leaves no trace.
pub(super) struct Lent(Vec<(PathBuf, Option<(i64, i64)>)>);

impl Lent {
    /// Gives the stage those that the command has changed, and says whether there were any.
    pub fn adopt_changed(mut self) -> Result<bool> {
        self.0.retain(|(directory, before)| files::ctime(directory) != *before);
        for (directory, _) in &self.0 {
            fs::create_dir_all(within(TREE, directory)).or_cannot("create", directory.display())?;
        }
        Ok(!self.0.is_empty())
    }
}

/// What must stay in its place, from the root down. A command can rename a directory with a volume inside.
pub(super) struct Anchors(Vec<(PathBuf, Handle)>);

impl Anchors {
    /// Fails if anything had to be.
    pub fn put_back(self) -> Result<()> {
        let mut moved = None;
        for (path, handle) in self.0 {
            let now = fs::read_link(handle.path()).or_cannot("find", path.display())?;
            if now != path && handle.0.metadata().is_ok_and(|found| found.nlink() > 0) && files::exists(&now)
            {
                fs::rename(&now, &path)
                    .or_else(|_| files::exchange(&now, &path))
                    .or_cannot("put back", path.display())?;
                moved.get_or_insert(path);
            }
        }
        moved.map_or(Ok(()), |path| Err(in_the_way(&path)))
    }
}
