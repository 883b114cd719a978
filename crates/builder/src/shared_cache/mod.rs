//! The step cache in a registry or a directory. Its manifest lists the layers of the steps and of the
//! finished image, and its configuration says which keys lead to them.

mod catalogue;
mod directory;
mod export;
mod import;
mod mounts;
mod outlines;
mod watched;

pub(crate) use self::import::SharedCache;
pub(crate) use self::mounts::note_restored;
