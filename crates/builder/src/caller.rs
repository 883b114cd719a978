//! What a server's client supplies to its build, as the build comes to need it.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use overply_context::IgnoreFile;
use overply_image::{BlobSource, Descriptor};
use overply_store::{Store, StoreImage};
use overply_tree::Tree;

use crate::Result;
use crate::inbox::Inbox;

/// With a caller, a build uses none of this machine's registry logins.
pub trait Caller: Send + Sync {
    fn secret(&self, id: &str) -> io::Result<Option<Vec<u8>>>;

    /// The socket of an SSH agent.
    fn agent(&self, id: &str) -> io::Result<Option<PathBuf>>;

    /// A user and a password, or without a user an identity token.
    fn login(&self, registry: &str) -> io::Result<Option<(String, String)>>;

    /// The steps are done, and the outputs wait for this to return. Meanwhile `lend` gives the result
    /// to other builds.
    fn confirm_export(&self, lend: &dyn Fn() -> Result<LentImages>) -> Result<()>;
}

/// One build's result as a context of another: an image for each platform.
#[derive(Clone)]
pub struct LentImages {
    pub(crate) images: Vec<StoreImage>,
    pub(crate) _lease: Store,
}

/// A directory that is only on the caller's machine.
pub trait DirectorySender: Send + Sync {
    /// What `paths` match or lead to, or everything if there are none, less what the `excludes` of an
    /// ignore file name. The contents go into `inbox`.
    fn send(&self, paths: &[String], excludes: &[&str], inbox: &mut Inbox) -> io::Result<Tree>;
}

#[derive(Clone)]
pub struct SentDirectory {
    pub name: String,
    pub ignore: IgnoreFile,
    pub sender: Arc<dyn DirectorySender>,
}

/// An image or a cache in an OCI layout on the caller's machine.
#[derive(Clone)]
pub struct SentLayout {
    pub name: String,
    pub entry: Descriptor,
    pub blobs: Arc<dyn BlobSource>,
}

impl fmt::Debug for LentImages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.images.iter().map(StoreImage::id)).finish()
    }
}

impl fmt::Debug for SentDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for SentLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
