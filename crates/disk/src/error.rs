//! I/O errors that name the path.

use std::fmt::Display;
use std::io;

use overply_tree::{TreeError, TreePath};

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error("cannot {action} {path}: {source}")]
    Io { action: &'static str, path: String, source: io::Error },
    #[error("cannot write {0}: a character device numbered 0:0 would act as a deletion")]
    WhiteoutDevice(TreePath),
    #[error(transparent)]
    Tree(#[from] TreeError),
}

pub trait OrDiskError<T> {
    /// Turns a failure into "cannot ACTION PATH: cause".
    fn or_cannot(self, action: &'static str, path: impl Display) -> Result<T, DiskError>;
}

impl<T, E: Into<io::Error>> OrDiskError<T> for Result<T, E> {
    fn or_cannot(self, action: &'static str, path: impl Display) -> Result<T, DiskError> {
        self.map_err(|source| DiskError::Io { action, path: path.to_string(), source: source.into() })
    }
}
