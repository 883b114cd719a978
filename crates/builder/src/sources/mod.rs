//! Everything that a build reads besides its own stages: contexts, images, URLs and git repositories.

mod browser;
mod directory;
mod fetched;
mod files;
mod received;
mod resolver;
mod time;

pub use self::browser::Browser;
pub(crate) use self::fetched::{DOWNLOAD, Fetched};
pub(crate) use self::files::Files;
pub(crate) use self::resolver::Sources;
