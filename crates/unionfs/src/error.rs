//! What can go wrong, for the caller and for a single request.

use std::io;
use std::path::{Path, PathBuf};

use overply_tree::{TreeError, TreePath};
use rustix::io::Errno;

#[derive(Debug, thiserror::Error)]
pub enum UnionError {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error("cannot read a file of an earlier layer: {0}")]
    LowerContent(io::Error),
    #[error("{0} has its content outside the store, so a part of it cannot be changed")]
    HostContent(TreePath),
    #[error("the journal {} is damaged, or belongs to another image", .0.display())]
    DamagedJournal(PathBuf),
    #[error("{} is already mounted by another process", .0.display())]
    InUse(PathBuf),
    #[error("the filesystem stopped while it was in use, so its layer is incomplete")]
    Stopped,
}

impl UnionError {
    pub(crate) fn io<E: Into<io::Error>>(action: &'static str, path: &Path) -> impl FnOnce(E) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source: source.into() }
    }
}

/// Why a request failed.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The ordinary answer to a request that cannot be met.
    Refused(Errno),
    /// The filesystem itself failed.
    Broken(UnionError),
}

pub(crate) type Answer<T> = Result<T, Fault>;

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Refused(errno)
    }
}

impl From<UnionError> for Fault {
    fn from(error: UnionError) -> Self {
        Self::Broken(error)
    }
}

impl From<TreeError> for Fault {
    fn from(error: TreeError) -> Self {
        Self::Broken(error.into())
    }
}
