//! What can go wrong in a tree.

use crate::{LayerId, MAX_PATH_BYTES, MAX_PATH_DEPTH, TreePath};

#[derive(Debug, thiserror::Error)]
pub enum TreeError {
    #[error("{0} is not a directory")]
    NotADirectory(TreePath),
    #[error("too many levels of symbolic links in {0}")]
    SymlinkLoop(TreePath),
    #[error("the path {0:.80}… is past the limit of {MAX_PATH_BYTES} bytes and {MAX_PATH_DEPTH} levels")]
    PathTooLong(TreePath),
    #[error("cannot read the index of snapshot {layer}: {source}")]
    UnreadableIndex { layer: LayerId, source: std::io::Error },
    #[error("cannot write the index of snapshot {layer}: {source}")]
    UnwritableIndex { layer: LayerId, source: std::io::Error },
    #[error(transparent)]
    Unreadable(Box<dyn std::error::Error + Send + Sync>),
    #[error("the index of snapshot {0} is damaged")]
    DamagedIndex(LayerId),
    #[error("a stored list of changes is damaged")]
    DamagedChanges,
}

impl TreePath {
    pub fn check_limits(&self) -> Result<(), TreeError> {
        let may_be_deep = self.as_bytes().len() > 2 * MAX_PATH_DEPTH;
        if self.as_bytes().len() > MAX_PATH_BYTES
            || (may_be_deep && self.components().count() > MAX_PATH_DEPTH)
        {
            return Err(TreeError::PathTooLong(self.clone()));
        }
        Ok(())
    }
}
