//! Everything that a build reads besides its own stages: contexts, images, URLs and git repositories.

mod base_image;
mod directory;
mod fetched;
mod resolver;

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use overply_context::IgnoreFile;
use overply_disk::OrDiskError;
use overply_image::Digest;
use overply_plan::GitUrl;
use overply_store::Snapshot;
use overply_tree::{Tree, TreePath};

pub(crate) use self::base_image::BaseImage;
use self::directory::HostDirectory;
pub(crate) use self::fetched::{DOWNLOAD, Fetched};
pub use self::resolver::NamedContext;
pub(crate) use self::resolver::Sources;
use crate::reader::Reader;
use crate::state::State;
use crate::{BuildError, Builder, Result};

/// Where a context's files are.
#[derive(Clone, Debug)]
pub enum ContextLocation {
    Empty,
    /// With the Dockerfile whose own ignore file takes precedence.
    Directory {
        path: PathBuf,
        dockerfile: Option<PathBuf>,
    },
    /// A tar, plain or compressed.
    Archive(PathBuf),
    /// A tar, or any other file, which then is a Dockerfile.
    Url(String),
    Git(GitUrl),
}

pub struct BuildContext(Files);

/// A tree that a step can read.
#[derive(Clone)]
pub(crate) enum Files {
    Directory(Arc<HostDirectory>),
    Fetched(Arc<Fetched>),
    Built(State),
}

impl Builder<'_> {
    pub fn open_context(&self, location: &ContextLocation) -> Result<BuildContext> {
        Ok(BuildContext(match location {
            ContextLocation::Empty => Files::Built(State::default()),
            ContextLocation::Directory { path, dockerfile } => {
                let ignore = IgnoreFile::find(path, dockerfile.as_deref())?;
                Files::Directory(Arc::new(HostDirectory::new(path, ignore)?))
            }
            ContextLocation::Archive(path) => Files::Fetched(Fetched::archive(self, path)?.into()),
            ContextLocation::Url(url) => Files::Fetched(Fetched::context_url(self, url)?.into()),
            ContextLocation::Git(url) => Files::Fetched(Fetched::git(self, url)?.into()),
        }))
    }

    /// Up to `limit` bytes of a file in a context, if it is there.
    pub fn read_file(&self, context: &BuildContext, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let (tree, reader) = context.0.open(self)?;
        let node = tree.get(&tree.resolve(&TreePath::new(path))?)?;
        let Some(file) = node.and_then(|node| node.entry.file()) else { return Ok(None) };
        let mut bytes = Vec::new();
        reader.stream(file).take(limit).read_to_end(&mut bytes).or_cannot("read", path)?;
        Ok(Some(bytes))
    }
}

impl Files {
    /// Names the files without reading them. A directory has no such name.
    pub fn id(&self) -> Option<Digest> {
        match self {
            Self::Directory(_) => None,
            Self::Fetched(fetched) => Some(fetched.id),
            Self::Built(state) => Some(state.id()),
        }
    }

    /// `None` for a directory, which is outside the store.
    pub fn snapshot(&self, builder: &Builder<'_>) -> Result<Option<Snapshot>> {
        match self {
            Self::Directory(_) => Ok(None),
            Self::Fetched(fetched) => fetched.snapshot(builder).map(Some),
            Self::Built(state) => state.snapshot(builder).map(Some),
        }
    }

    pub fn open<'a>(&self, builder: &'a Builder<'a>) -> Result<(Tree, Reader<'a>)> {
        if let Self::Directory(directory) = self {
            let context = directory.context(builder.store)?;
            return Ok((context.tree().clone(), Reader::new(builder, Some(context))));
        }
        Ok((self.snapshot(builder)?.unwrap_or_default().tree().clone(), Reader::new(builder, None)))
    }

    /// Makes the next [`Files::open`] look at a directory afresh.
    pub fn close(&self) -> Result<()> {
        match self {
            Self::Directory(directory) => directory.close(),
            _ => Ok(()),
        }
    }

    pub fn not_found(&self, path: TreePath) -> BuildError {
        let (place, ignored_by) = match self {
            Self::Directory(directory) => (directory.description(), directory.why_ignored(&path)),
            Self::Fetched(_) => ("the build context".into(), None),
            Self::Built(State { base: None, steps }) if steps.is_empty() => ("an empty source".into(), None),
            Self::Built(_) => ("the stage or image that it is taken from".into(), None),
        };
        BuildError::SourceNotFound { path, place, ignored_by }
    }
}
