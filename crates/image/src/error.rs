//! What can go wrong with an image.

use std::io;
use std::path::{Path, PathBuf};

use overply_tree::{TreeError, TreePath};

use crate::digest::{Digest, DigestError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Text from outside is printed with `{:?}`, which escapes control characters.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid image name {name:?}: {reason}")]
    InvalidReference { name: String, reason: &'static str },
    #[error("invalid platform {0:?}: expected OS/ARCH[/VARIANT], such as linux/arm64")]
    InvalidPlatform(String),
    #[error("unknown compression {0:?}: expected gzip, zstd or uncompressed")]
    InvalidCompression(String),
    #[error("invalid {what}: {reason}")]
    Invalid { what: &'static str, reason: String },
    #[error("unsupported {what} type {media_type:?}")]
    UnsupportedMediaType { what: &'static str, media_type: String },
    #[error("{what} is over the limit of {limit} {unit}")]
    OverLimit { what: &'static str, limit: u64, unit: &'static str },
    #[error("no image for {wanted}; available: {}", available.join(", ").escape_debug())]
    NoPlatform { wanted: String, available: Vec<String> },
    #[error("content does not match its digest: expected {expected}, got {actual}")]
    DigestMismatch { expected: Digest, actual: Digest },
    #[error("content is shorter than stated: expected {expected} bytes, got {actual}")]
    TooShort { expected: u64, actual: u64 },
    #[error("content is longer than the stated {expected} bytes")]
    TooLong { expected: u64 },
    #[error("blob {digest}: {cause}")]
    Blob { digest: Digest, cause: io::Error },
    #[error("{}", no_image(wanted.as_deref(), available))]
    NoImage { wanted: Option<String>, available: Vec<String> },
    #[error("{path}: {reason}")]
    Entry { path: TreePath, reason: String },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: Box<Error> },
    #[error(transparent)]
    Digest(#[from] DigestError),
    #[error("cannot write a tar header: {0}")]
    TarHeader(#[from] tar_core::HeaderError),
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Whether a manifest turned out to describe something other than an image.
    pub(crate) fn is_artifact(&self) -> bool {
        matches!(self, Self::UnsupportedMediaType { what: "image configuration", .. })
    }
}

fn no_image(wanted: Option<&str>, available: &[String]) -> String {
    let available = available.join(", ");
    match wanted {
        _ if available.is_empty() => "it holds no image".to_owned(),
        Some(wanted) => format!("no image named {wanted:?}; available: {}", available.escape_debug()),
        None => format!("it holds several images; name one of: {}", available.escape_debug()),
    }
}

/// Names the file that an error is about.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> AtPath<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::File { path: path.to_owned(), cause: Box::new(cause.into()) })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Io(error) => error,
            other => Self::new(io::ErrorKind::InvalidData, other),
        }
    }
}
