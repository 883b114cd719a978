//! The files of a directory or of a tar archive, read in place.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use overply_tree::TreePath;
use rustix::fs::{Mode, OFlags};

use crate::blob::COPY_BUFFER;
use crate::error::AtPath;
use crate::fill::fill;
use crate::tar::{self, Type};
use crate::{Error, FileRange, Result, decompress, limits};

const MAX_LINKS: usize = 8;
/// No file of an image has a longer name and link target, so others are not kept in memory.
const MAX_NAME_BYTES: usize = 512;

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
    /// Uses a plain tar file where it lies, and copies anything else to a staging file.
    pub(super) fn from_file(file: File, temp_dir: &Path) -> Result<Self> {
        if !file.metadata()?.is_file() {
            return Self::from_stream(file, temp_dir);
        }
        let range = FileRange::whole(file)?;
        let mut start = [0; tar::BLOCK];
        fill(&mut range.clone(), &mut start)?;
        if tar::is_header(&start) { Self::scan(range) } else { Self::from_stream(range, temp_dir) }
    }

    /// Checks each header before it copies the data, and stops at the end of the tar.
    pub(super) fn from_stream(input: impl Read, temp_dir: &Path) -> Result<Self> {
        let mut plain = decompress(input)?;
        let mut start = [0; tar::BLOCK];
        fill(&mut plain, &mut start)?;
        if !tar::is_header(&start) {
            return Err(Error::Invalid { what: "image archive", reason: "it is not a tar file".into() });
        }
        let staging = Arc::new(tempfile::tempfile_in(temp_dir).at(temp_dir)?);
        let mut input = BufReader::with_capacity(COPY_BUFFER, start.chain(plain));
        let mut offset = 0;
        Self::index(&mut input, |input, size| {
            let mut data = input.take(size);
            while let chunk @ [_, ..] = data.fill_buf()? {
                (&*staging).write_all(chunk).at(temp_dir)?;
                let len = chunk.len();
                data.consume(len);
            }
            let range = FileRange { file: Arc::clone(&staging), offset, len: size - data.limit() };
            offset += range.len;
            fill(input, &mut [0; tar::BLOCK][..tar::padding(size).len()])?;
            Ok(range)
        })
    }

    fn scan(mut whole: FileRange) -> Result<Self> {
        Self::index(&mut whole, |rest, size| {
            let range = FileRange { len: size.min(rest.len), ..rest.clone() };
            let stored = rest.len.min(size + tar::padding(size).len() as u64);
            rest.offset += stored;
            rest.len -= stored;
            Ok(range)
        })
    }

    /// `take_data` moves past a file of the given size, and says where as much as there was of it lies.
    fn index<R: Read>(
        input: &mut R,
        mut take_data: impl FnMut(&mut R, u64) -> Result<FileRange>,
    ) -> Result<Self> {
        let (mut members, mut count, mut bytes) = (HashMap::new(), 0, 0u64);
        while let Some(header) = tar::read_header(input)? {
            (count, bytes) = (count + 1, bytes.saturating_add(header.size));
            limits::check("the archive", count, limits::ARCHIVE_FILES, "files")?;
            limits::check("the archive", bytes, limits::UNPACKED_BYTES, "bytes")?;
            let path = TreePath::new(&header.path);
            path.check_limits()?;
            let refuse = |reason: &str| Err(Error::Entry { path: path.clone(), reason: reason.into() });
            if header.extents.is_some() {
                return refuse("sparse files are not supported in an image archive");
            }
            let member = match header.kind {
                Type::File => match take_data(input, header.size)? {
                    range if range.len < header.size => return refuse("the archive ends inside this file"),
                    range => Member::Data(range),
                },
                Type::HardLink => Member::Link(TreePath::new(&header.link)),
                Type::Symlink => {
                    Member::Link(TreePath::new([&header.path, &b"/../"[..], &header.link].concat()))
                }
                _ => continue,
            };
            if header.path.len() + header.link.len() <= MAX_NAME_BYTES {
                members.insert(path, member);
            }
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
                match rustix::fs::open(&path, flags, Mode::empty()).map(File::from) {
                    Ok(file) if file.metadata()?.is_file() => return FileRange::whole(file),
                    Ok(_) => return Err(io::Error::other(format!("{name:?} is not a regular file"))),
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
        limits::check(what, range.len, limit, "bytes")?;
        let mut bytes = Vec::with_capacity(range.len as usize);
        range.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
