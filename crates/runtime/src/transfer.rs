//! The two halves of a copy between the host and a container, joined by a tar stream. One half runs inside the
//! container, with its root and its privileges, so no link there can lead out of it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use serde::{Deserialize, Serialize};
use tar::{EntryType, Header};

use crate::error::{Context, Error, Result};
use crate::filesystem::SYSTEM_DIRECTORIES;
use crate::in_root::MAX_LINKS;

/// What a container's process does in place of a command, on its standard input or output.
#[derive(Clone, Serialize, Deserialize)]
pub enum Transfer {
    Pack(Pack),
    Unpack(Unpack),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pack {
    /// One that ends in `/.` stands for the contents of a directory.
    pub source: String,
    /// Whether a source that is a link stands for its target.
    pub follow_link: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Unpack {
    /// As for `cp -r`: a directory that exists takes the source in, and anything else is its new name.
    pub destination: String,
    pub keep_owners: bool,
    /// The stream is any archive, not that of a [`Pack`], and the destination must be a directory.
    pub is_archive: bool,
    /// The stream comes from a container: no link beneath the destination is followed, and set-id bits are
    /// kept only with their owners.
    pub is_untrusted: bool,
}

impl Transfer {
    pub(crate) fn perform(&self) -> Result<()> {
        match self {
            Self::Pack(pack) => pack.write_without(&SYSTEM_DIRECTORIES, io::stdout().lock()),
            Self::Unpack(unpack) => unpack.read_from(io::stdin().lock()),
        }
    }
}

impl Pack {
    /// Sockets and devices are left out. A reader that goes away is no failure: it has its own to report.
    pub fn write_to(&self, output: impl Write) -> Result<()> {
        self.write_without(&[], output)
    }

    /// The directories in `hollow` are written as empty ones.
    fn write_without(&self, hollow: &[&str], output: impl Write) -> Result<()> {
        let hollow =
            Vec::from_iter(hollow.iter().flat_map(fs::metadata).map(|found| (found.dev(), found.ino())));
        let given = Path::new(&self.source);
        let name = given.file_name().filter(|_| !self.source.ends_with("/.")).unwrap_or(".".as_ref());
        let source = if self.follow_link { given.canonicalize() } else { Ok(given.to_owned()) };
        let mut pending = vec![(source.cannot(format_args!("copy {given:?}"))?, PathBuf::from(name))];
        let (mut archive, mut links) = (tar::Builder::new(BufWriter::new(output)), HashMap::new());
        let unless_gone = |result: io::Result<()>, path: &Path| match result {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            other => other.map(|()| true).cannot(format_args!("copy {path:?}")),
        };
        while let Some((path, name)) = pending.pop() {
            if !unless_gone(append(&mut archive, &path, &name, &hollow, &mut links, &mut pending), &path)? {
                return Ok(());
            }
        }
        unless_gone(archive.into_inner().and_then(|mut output| output.flush()), given).map(drop)
    }
}

/// `links` has the first name of each file with several. A directory's entries are added to `pending`.
fn append(
    archive: &mut tar::Builder<impl Write>,
    path: &Path,
    name: &Path,
    hollow: &[(u64, u64)],
    links: &mut HashMap<(u64, u64), PathBuf>,
    pending: &mut Vec<(PathBuf, PathBuf)>,
) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    let mut header = Header::new_gnu();
    header.set_metadata(&metadata);
    header.set_mode(metadata.mode() & 0o7777);
    if metadata.is_symlink() {
        return archive.append_link(&mut header, name, fs::read_link(path)?);
    }
    if metadata.is_dir() && !hollow.contains(&(metadata.dev(), metadata.ino())) {
        let mut names =
            fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        pending.extend(names.iter().rev().map(|child| (path.join(child), name.join(child))));
    }
    if metadata.is_dir() || metadata.file_type().is_fifo() {
        return archive.append_data(&mut header, name, io::empty());
    }
    if !metadata.is_file() {
        return Ok(());
    }
    if metadata.nlink() > 1 {
        let first = links.entry((metadata.dev(), metadata.ino())).or_insert_with(|| name.to_owned());
        if first != name {
            header.set_entry_type(EntryType::Link);
            header.set_size(0);
            return archive.append_link(&mut header, name, first);
        }
    }
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path, flags, Mode::empty())?).take(metadata.len());
    archive.append_data(&mut header, name, &mut file)?;
    if file.limit() > 0 { Err(io::Error::other("it shrank while it was read")) } else { Ok(()) }
}

/// Where the names of a stream go.
struct Placement {
    /// The part of each name that `base` replaces.
    top: PathBuf,
    base: PathBuf,
}

impl Placement {
    fn of(&self, name: &Path) -> io::Result<PathBuf> {
        let refused = || io::Error::other(format!("the name {name:?} leads out of the destination"));
        let clean = clean(name).ok_or_else(refused)?;
        let rest = clean.strip_prefix(&self.top).map_err(|_| refused())?;
        Ok(self.base.iter().chain(rest).collect())
    }
}

/// Relative, and without `.`. `None` if it has `..`.
fn clean(name: &Path) -> Option<PathBuf> {
    let parts = name.components().filter(|part| !matches!(part, Component::CurDir | Component::RootDir));
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

impl Unpack {
    pub fn read_from(&self, input: impl Read) -> Result<()> {
        let mut archive = tar::Archive::new(BufReader::new(input));
        archive.set_preserve_ownerships(self.keep_owners);
        archive.set_preserve_permissions(true);
        archive.set_mask(if self.is_untrusted && !self.keep_owners { 0o6000 } else { 0 });
        self.unpack(&mut archive).map_err(|error| {
            // The library's own messages give only the step that failed.
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source());
            let cause = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
            Error::setup(format_args!("copy to {:?}", self.destination), cause)
        })
    }

    fn unpack(&self, archive: &mut tar::Archive<impl Read>) -> io::Result<()> {
        let (mut chosen, mut directories) = (None, Vec::new());
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
            let placement = match &mut chosen {
                Some(placement) => placement,
                empty => empty.insert(self.place(&name, kind.is_dir())?),
            };
            let target = placement.of(&name)?;
            self.prepare_parent(&target)?;
            match kind {
                // The destination itself stays as it is, and so does a link to a directory.
                EntryType::Directory if target == placement.base && target.is_dir() => {}
                EntryType::Directory if !self.is_untrusted && target.is_symlink() && target.is_dir() => {}
                EntryType::Directory => {
                    entry.unpack(&target)?;
                    directories.push((entry, target));
                }
                EntryType::Link => {
                    let first = placement.of(&entry.link_name()?.unwrap_or_default())?;
                    self.prepare_parent(&first)?;
                    replace(&target, || fs::hard_link(&first, &target))?;
                }
                EntryType::Fifo => self.make_fifo(&target, entry.header())?,
                EntryType::Char | EntryType::Block => {}
                _ => drop(entry.unpack(&target)?),
            }
        }
        // Their contents have changed their times.
        directories.into_iter().rev().try_for_each(|(mut entry, target)| entry.unpack(target).map(drop))
    }

    fn make_fifo(&self, path: &Path, header: &Header) -> io::Result<()> {
        replace(path, || Ok(rustix::fs::mkfifoat(CWD, path, Mode::empty())?))?;
        if self.keep_owners {
            std::os::unix::fs::lchown(path, header.uid()?.try_into().ok(), header.gid()?.try_into().ok())?;
        }
        rustix::fs::chmod(path, Mode::from_raw_mode(header.mode()? & 0o777))?;
        let time = Timespec { tv_sec: header.mtime()? as i64, tv_nsec: 0 };
        let times = Timestamps { last_access: time, last_modification: time };
        Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Decides by the stream's first entry.
    fn place(&self, first: &Path, is_directory: bool) -> io::Result<Placement> {
        let given = Path::new(&self.destination);
        if given.is_dir() {
            return Ok(Placement { top: PathBuf::new(), base: given.canonicalize()? });
        }
        if self.is_archive || (self.destination.ends_with('/') && !is_directory) {
            return Err(io::Error::other("there is no such directory"));
        }
        if is_directory && given.exists() {
            return Err(io::Error::other("a directory cannot replace a file"));
        }
        let mut path = std::path::absolute(given)?;
        for _ in 0..MAX_LINKS {
            let Ok(target) = fs::read_link(&path) else { break };
            path = path.with_file_name(target);
        }
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Placement { top: clean(first).unwrap_or_default(), base: parent.canonicalize()?.join(name) })
    }

    fn prepare_parent(&self, path: &Path) -> io::Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        if self.is_archive {
            fs::create_dir_all(parent)?;
        }
        if self.is_untrusted && parent.canonicalize()? != parent {
            return Err(io::Error::other(format!("{path:?} lies behind a link")));
        }
        Ok(())
    }
}

fn replace(path: &Path, create: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match create() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            fs::remove_file(path).and_then(|()| create())
        }
        other => other,
    }
}
