//! The trees that steps read: a directory, something fetched, an image or a stage.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use overply_context::IgnoreFile;
use overply_dockerfile::limits::MAX_FILE_BYTES;
use overply_image::Digest;
use overply_store::Snapshot;
use overply_tree::{Tree, TreePath};

use super::directory::HostDirectory;
use super::fetched::Fetched;
use super::received::Received;
use crate::reader::Reader;
use crate::services::Services;
use crate::state::State;
use crate::{BuildError, ContextLocation, DOCKERFILE_NAMES, Result};

#[derive(Clone)]
pub(crate) enum Files {
    Directory(Arc<HostDirectory>),
    Received(Arc<Received>),
    Fetched(Arc<Fetched>),
    Built(State),
    /// A stage that is known only by its fingerprint.
    Deferred(Digest),
}

impl Files {
    pub fn at(services: &Services, location: &ContextLocation) -> Result<Self> {
        Ok(match location {
            ContextLocation::Empty => Self::Built(State::default()),
            ContextLocation::Directory { path, dockerfile } => {
                let ignore = IgnoreFile::find(path, dockerfile.as_deref())?;
                Self::Directory(Arc::new(HostDirectory::new(path, ignore)?))
            }
            ContextLocation::Sent(directory) => Self::Received(Received::new(directory.clone()).into()),
            ContextLocation::Archive(path) => Self::Fetched(Fetched::archive(services, path)?.into()),
            ContextLocation::Url(url) => Self::Fetched(Fetched::context_url(services, url)?.into()),
            ContextLocation::Git(url) => Self::Fetched(Fetched::git(services, url)?.into()),
        })
    }

    /// Its name, and up to one byte more than the parser accepts.
    pub fn read_dockerfile(&self, services: &Services, path: Option<&str>) -> Result<(String, Vec<u8>)> {
        let (tree, reader) = self.open(services, Arc::default())?;
        let names = path.map_or(DOCKERFILE_NAMES.to_vec(), |path| vec![path]);
        for &name in &names {
            if let Some(bytes) = reader.read_path(&tree, name, MAX_FILE_BYTES as u64 + 1)? {
                return Ok((name.to_owned(), bytes));
            }
        }
        Err(BuildError::NoDockerfile(names[0].to_owned()))
    }

    /// Names the files without reading them. A directory has no such name.
    pub fn id(&self) -> Option<Digest> {
        match self {
            Self::Directory(_) | Self::Received(_) => None,
            Self::Fetched(fetched) => Some(fetched.id),
            Self::Built(state) => Some(state.id()),
            Self::Deferred(fingerprint) => Some(*fingerprint),
        }
    }

    /// `None` for a directory, which is outside the store.
    pub fn snapshot(&self, services: &Services) -> Result<Option<Snapshot>> {
        match self {
            Self::Directory(_) | Self::Received(_) => Ok(None),
            Self::Fetched(fetched) => fetched.snapshot(services).map(Some),
            Self::Built(state) => state.snapshot(services).map(Some),
            Self::Deferred(_) => Err(BuildError::Refused("the stage has not been built".into())),
        }
    }

    /// The reader sets `changed` if it meets a file that is not as it was listed.
    pub fn open<'a>(&self, services: &'a Services, changed: Arc<AtomicBool>) -> Result<(Tree, Reader<'a>)> {
        if let Self::Directory(directory) = self {
            let context = directory.context(&services.store)?;
            return Ok((context.tree().clone(), Reader::new(services).with_context(context, changed)));
        }
        if let Self::Received(received) = self {
            let (tree, inbox) = received.open(services)?;
            return Ok((tree, Reader::new(services).with_inbox(inbox)));
        }
        Ok((self.snapshot(services)?.unwrap_or_default().tree().clone(), Reader::new(services)))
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
            Self::Received(received) => (received.description(), received.why_ignored(&path)),
            Self::Fetched(_) => ("the build context".into(), None),
            Self::Built(State { base: None, steps }) if steps.is_empty() => ("an empty source".into(), None),
            Self::Built(_) | Self::Deferred(_) => ("the stage or image that it is taken from".into(), None),
        };
        BuildError::SourceNotFound { path, place, ignored_by }
    }
}
