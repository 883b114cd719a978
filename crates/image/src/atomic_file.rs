//! Output files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::{Builder, TempPath};

use crate::Result;
use crate::error::AtPath;

const PREFIX: &str = ".overply-";

/// A file that takes its name at `commit`. Until then it has none, so even `kill -9` leaves nothing,
/// except on filesystems without `O_TMPFILE`. A pipe or a device is written directly.
pub struct AtomicFile {
    file: File,
    path: PathBuf,
    state: State,
}

enum State {
    Unnamed,
    Named(TempPath),
    Direct,
}

impl AtomicFile {
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).at(path)
    }

    fn open(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|meta| !meta.is_file()) {
            let file = File::options().write(true).open(path)?;
            return Ok(Self { file, path: path.to_owned(), state: State::Direct });
        }
        // Replace what a symlink points to, not the link.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let unnamed = rustix::fs::open(directory, flags, Mode::from_raw_mode(0o666)).map(File::from);
        let (file, state) = match unnamed.ok().filter(|file| descriptor_path(file).exists()) {
            Some(file) => (file, State::Unnamed),
            None => {
                // Checked here because tempfile's own error would name the temporary file.
                fs::metadata(directory)?;
                let permissions = Permissions::from_mode(0o666);
                let (file, name) = Builder::new()
                    .prefix(PREFIX)
                    .permissions(permissions)
                    .tempfile_in(directory)?
                    .into_parts();
                (file, State::Named(name))
            }
        };
        Ok(Self { file, path, state })
    }

    /// Write through this: `&File` implements `Write`.
    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn commit(self) -> Result<()> {
        let Self { file, path, state } = self;
        let link = |name: &Path| {
            rustix::fs::linkat(CWD, descriptor_path(&file), CWD, name, AtFlags::SYMLINK_FOLLOW)
                .map_err(io::Error::from)
        };
        let name = match state {
            State::Direct => return Ok(()),
            State::Named(name) => name,
            State::Unnamed => match link(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    let directory = path.parent().unwrap_or(&path);
                    Builder::new().prefix(PREFIX).make_in(directory, link).at(&path)?.into_temp_path()
                }
                result => return result.at(&path),
            },
        };
        name.persist(&path).map_err(|error| error.error).at(&path)
    }

    /// Creates, fills and commits a file.
    pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
        let output = Self::create(path)?;
        io::Write::write_all(&mut output.file(), bytes).at(path)?;
        output.commit()
    }
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_old_file_stays_until_commit() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("out");
        AtomicFile::write(&path, b"old").unwrap();
        AtomicFile::create(&path).unwrap().file().write_all(b"abandoned").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        AtomicFile::write(&path, b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}
