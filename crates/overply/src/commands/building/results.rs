//! `--iidfile` and `--metadata-file`.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use overply_builder::Built;
use overply_image::{AtomicFile, Digest};
use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use super::args::Build;
use crate::failure::Failure;

/// The digest of the configuration, or of the index where there are several platforms.
pub fn image_id(built: &Built) -> Option<Digest> {
    match &built.images[..] {
        [image] => Some(image.id),
        _ => built.descriptor.as_ref().map(|index| index.digest),
    }
}

/// The files of `--iidfile` and `--metadata-file`.
pub struct Files([Option<ResultFile>; 2]);

impl Files {
    pub fn reserve(args: &Build) -> Result<Self, Failure> {
        const METADATA_BYTES: usize = 64 << 10;
        let reserve =
            |path: Option<&Path>, bytes| path.map(|path| ResultFile::replacing(path, bytes)).transpose();
        let id_bytes = Digest::of(b"").to_string().len();
        Ok(Self([
            reserve(args.iidfile.as_deref(), id_bytes)?,
            reserve(args.metadata_file.as_deref(), METADATA_BYTES)?,
        ]))
    }

    pub fn write(self, built: &Built) -> Result<(), Failure> {
        let [id_file, metadata_file] = self.0;
        if let Some(file) = id_file {
            let id =
                image_id(built).ok_or_else(|| Failure::new("--iidfile needs an output that is an image"))?;
            file.write(&id.to_string())?;
        }
        metadata_file.map_or(Ok(()), |file| file.write(&format!("{:#}\n", built.metadata())))
    }
}

/// A file that is opened and given its room before a push, and changes only when it is written after that.
pub struct ResultFile {
    name: String,
    file: File,
    new: Option<AtomicFile>,
}

impl ResultFile {
    fn replacing(path: &Path, bytes: usize) -> Result<Self, Failure> {
        let new = AtomicFile::create(path)?;
        Self { name: path.display().to_string(), file: new.file().try_clone()?, new: Some(new) }
            .with_room(bytes)
    }

    /// One that exists is not replaced by a rename: it may be mounted, as `/dev/termination-log` is.
    pub fn overwriting(path: &Path, bytes: usize) -> Result<Self, Failure> {
        if !path.exists() {
            return Self::replacing(path, bytes);
        }
        let name = path.display().to_string();
        let file = File::options().write(true).open(path).map_err(cannot_write(&name))?;
        Self { name, file, new: None }.with_room(bytes)
    }

    fn with_room(self, bytes: usize) -> Result<Self, Failure> {
        match rustix::fs::fallocate(&self.file, FallocateFlags::KEEP_SIZE, 0, bytes as u64) {
            Err(full @ (Errno::NOSPC | Errno::DQUOT)) => Err(cannot_write(&self.name)(full.into())),
            // Pipes, devices and some filesystems reserve nothing.
            _ => Ok(self),
        }
    }

    pub fn write(mut self, text: &str) -> Result<(), Failure> {
        self.file.write_all(text.as_bytes()).map_err(cannot_write(&self.name))?;
        if self.file.metadata()?.is_file() {
            self.file.set_len(text.len() as u64).map_err(cannot_write(&self.name))?;
        }
        Ok(self.new.map_or(Ok(()), AtomicFile::commit)?)
    }
}

pub fn cannot_write(path: &str) -> impl FnOnce(std::io::Error) -> Failure {
    move |error| Failure::from(error).context(format_args!("cannot write {path}"))
}
