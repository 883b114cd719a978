//! The files of a directory or of a tar archive, read in place.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use overply_tree::TreePath;
use rustix::fs::{Mode, OFlags};

use crate::error::AtPath;
use crate::tar::{self, Type};
use crate::{Error, FileRange, Result, decompress, limits};

const MAX_LINKS: usize = 8;

pub(super) enum Files {
    Directory(PathBuf),
    Archive(HashMap<TreePath, Member>),
}

pub(super) enum Member {
    Data(FileRange),
    /// `docker save` links a layer that it has written already.
    Link(TreePath),
}

impl Files {
    /// Uses a plain tar file where it lies, and spools anything else.
    pub(super) fn from_file(file: File, temp_dir: &Path) -> Result<Self> {
        if !file.metadata()?.is_file() {
            return Self::from_stream(file, temp_dir);
        }
        let range = FileRange::whole(file)?;
        let mut start = [0; tar::BLOCK];
        decompress::fill(&mut range.clone(), &mut start)?;
        if tar::is_header(&start) { Self::scan(range) } else { Self::from_stream(range, temp_dir) }
    }

    pub(super) fn from_stream(input: impl Read, temp_dir: &Path) -> Result<Self> {
        let mut plain = decompress::decompress(input)?;
        let mut start = [0; tar::BLOCK];
        decompress::fill(&mut plain, &mut start)?;
        if !tar::is_header(&start) {
            return Err(Error::Invalid { what: "image archive", reason: "it is not a tar file".into() });
        }
        let spool = tempfile::tempfile_in(temp_dir).at(temp_dir)?;
        let mut writer = BufWriter::with_capacity(256 << 10, &spool);
        let limit = limits::UNPACKED_BYTES;
        if io::copy(&mut start.chain(plain).take(limit + 1), &mut writer)? > limit {
            return Err(Error::OverLimit { what: "the archive", limit, unit: "bytes" });
        }
        writer.flush().at(temp_dir)?;
        drop(writer);
        Self::scan(FileRange::whole(spool)?)
    }

    fn scan(mut rest: FileRange) -> Result<Self> {
        let mut members = HashMap::new();
        while let Some(header) = tar::read_header(&mut rest)? {
            let refuse =
                |reason: &str| Err(Error::Entry { path: TreePath::new(&header.path), reason: reason.into() });
            if header.extents.is_some() {
                return refuse("sparse files are not supported in an image archive");
            }
            if header.size > rest.len {
                return refuse("the archive ends inside this file");
            }
            if members.len() >= limits::ARCHIVE_FILES {
                let limit = limits::ARCHIVE_FILES as u64;
                return Err(Error::OverLimit { what: "the archive", limit, unit: "files" });
            }
            let member = match header.kind {
                Type::File => Member::Data(FileRange { len: header.size, ..rest.clone() }),
                Type::HardLink => Member::Link(TreePath::new(&header.link)),
                Type::Symlink => {
                    Member::Link(TreePath::new([&header.path, &b"/../"[..], &header.link].concat()))
                }
                _ => continue,
            };
            members.insert(TreePath::new(&header.path), member);
            let stored = rest.len.min(header.size + tar::padding(header.size).len() as u64);
            rest.offset += stored;
            rest.len -= stored;
        }
        Ok(Self::Archive(members))
    }

    pub(super) fn open(&self, name: &str) -> io::Result<FileRange> {
        let mut path = TreePath::new(name);
        match self {
            Self::Directory(root) => {
                // Without NONBLOCK, a FIFO in a blob's place would hang the open.
                let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
                let path = root.join(path.as_path());
                match rustix::fs::open(&path, flags, Mode::empty()) {
                    Ok(file) => return FileRange::whole(file.into()),
                    Err(rustix::io::Errno::NOENT) => {}
                    Err(errno) => return Err(io::Error::new(errno.kind(), format!("{name:?}: {errno}"))),
                }
            }
            Self::Archive(members) => {
                for _ in 0..MAX_LINKS {
                    match members.get(&path) {
                        Some(Member::Data(range)) => return Ok(range.clone()),
                        Some(Member::Link(target)) => path.clone_from(target),
                        None => break,
                    }
                }
            }
        }
        Err(io::Error::new(io::ErrorKind::NotFound, format!("the file {name:?} is missing")))
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        !self.open(name).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    pub(super) fn read(&self, name: &str, what: &'static str, limit: u64) -> Result<Vec<u8>> {
        let mut range = self.open(name)?;
        if range.len > limit {
            return Err(Error::OverLimit { what, limit, unit: "bytes" });
        }
        let mut bytes = Vec::with_capacity(range.len as usize);
        range.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
