//! The step cache in a registry, a directory or GitHub's service. Its manifest lists the layers of the steps
//! and of the finished image, and its configuration says which keys lead to them.

mod catalogue;
mod directory;
mod export;
mod github;
mod import;
pub(crate) mod inline;
mod mounts;
mod outlines;
mod trace;
mod watched;

pub(crate) use self::import::SharedCache;
pub(crate) use self::mounts::note_restored;
pub(crate) use self::trace::SharedTrace;
