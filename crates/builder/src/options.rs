//! What a user can ask of a build.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use overply_image::{Compression, Platform, Reference};
use serde::Serialize;

use crate::NamedContext;

pub struct BuildOptions {
    /// The same in every build of one Dockerfile, so that a cache miss can be compared with the last.
    pub project: String,
    /// Its target platform is replaced by each of `platforms`.
    pub plan: overply_plan::Options,
    pub platforms: Vec<Platform>,
    pub contexts: BTreeMap<String, NamedContext>,
    /// Ask the registry for base images, even those in the store.
    pub pull: bool,
    pub no_cache: bool,
    /// Names in lower case.
    pub no_cache_stages: Vec<String>,
    pub cache_from: Vec<CacheLocation>,
    pub cache_to: Vec<CacheExport>,
    pub secrets: BTreeMap<String, Vec<u8>>,
    /// The socket of each SSH agent.
    pub agents: BTreeMap<String, PathBuf>,
    pub extra_hosts: Vec<(String, IpAddr)>,
    pub debug_shell: bool,
    pub layering: Layering,
    pub outputs: Vec<Output>,
    /// Compress the layers even if no output needs that, to learn the manifest's digest.
    pub wants_descriptor: bool,
}

/// How this build's steps become layers. Those of the base image stay as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Layering {
    /// A layer for each step, without the contents that a later one hides.
    Prune,
    /// A layer for each step, as Docker makes them.
    Keep,
    Squash,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub target: Target,
    pub names: Vec<Reference>,
    pub compression: Compression,
}

/// A path of `None` is standard output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Store,
    /// One tar for both `docker load` and OCI tools.
    Archive(Option<PathBuf>),
    Layout(PathBuf),
    Registry,
    Docker,
    /// The image's files, in a directory.
    Files(PathBuf),
    /// The image's files, in a tar.
    FilesTar(Option<PathBuf>),
}

#[derive(Clone, Debug)]
pub enum CacheLocation {
    Registry(Reference),
    /// An OCI layout.
    Directory {
        path: PathBuf,
        tag: String,
    },
}

#[derive(Clone, Debug)]
pub struct CacheExport {
    pub location: CacheLocation,
    /// Otherwise only the steps whose layers are in the image.
    pub all_stages: bool,
    pub compression: Compression,
    /// A failure is only a warning.
    pub ignore_error: bool,
}

impl fmt::Display for CacheLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry(reference) => f.write_str(&reference.familiar()),
            Self::Directory { path, .. } => path.display().fmt(f),
        }
    }
}
