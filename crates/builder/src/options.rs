//! What a user can ask of a build.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use overply_image::{Compression, MediaTypes, Platform, Reference};
use overply_plan::GitUrl;

/// What a Dockerfile that nobody names may be called.
pub const DOCKERFILE_NAMES: [&str; 3] = ["Dockerfile", "dockerfile", "Containerfile"];

/// One target to build.
#[derive(Default)]
pub struct BuildOptions {
    pub context: ContextLocation,
    pub dockerfile: DockerfileSource,
    /// The same in every build of one Dockerfile, so that a cache miss can be compared with the last.
    pub project: String,
    /// Its target platform is replaced by each of `platforms`.
    pub plan: overply_plan::Options,
    pub platforms: Vec<Platform>,
    pub contexts: BTreeMap<String, NamedContext>,
    /// Ask the registry for base images, even those in the store.
    pub pull: bool,
    pub no_cache: bool,
    pub no_cache_stages: Vec<String>,
    pub cache_from: Vec<CacheLocation>,
    pub cache_to: Vec<CacheExport>,
    /// The bytes past which the store's cache is cut back after the build.
    pub cache_limit: Option<u64>,
    pub secrets: BTreeMap<String, Vec<u8>>,
    /// The secrets that are empty only because a variable is not set, each with its name.
    pub unset_secrets: BTreeMap<String, String>,
    /// The socket of each SSH agent.
    pub agents: BTreeMap<String, PathBuf>,
    /// `None` is the host's own address.
    pub extra_hosts: Vec<(String, Option<IpAddr>)>,
    pub debug_shell: bool,
    pub layering: Layering,
    pub outputs: Vec<Output>,
    /// Compress the layers even if no output needs that, to learn the manifest's digest.
    pub wants_descriptor: bool,
}

pub enum DockerfileSource {
    Given {
        name: String,
        bytes: Vec<u8>,
    },
    /// A path in the context, or else the first of [`DOCKERFILE_NAMES`] that it has.
    InContext(Option<String>),
}

impl Default for DockerfileSource {
    fn default() -> Self {
        Self::InContext(None)
    }
}

/// Where a context's files are.
#[derive(Clone, Debug, Default)]
pub enum ContextLocation {
    #[default]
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

/// What `--build-context` can name.
#[derive(Clone, Debug)]
pub enum NamedContext {
    Files(ContextLocation),
    Image(Reference),
    /// `wanted` is a tag or a digest.
    Layout {
        directory: PathBuf,
        wanted: Option<String>,
    },
}

/// How this build's steps become layers. Those of the base image stay as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default)]
pub enum Layering {
    /// A layer for each step, without the contents that a later one hides.
    #[default]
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
    pub media_types: MediaTypes,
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
    /// With the directories of `RUN --mount=type=cache`.
    pub mounts: bool,
    pub compression: Compression,
    pub media_types: MediaTypes,
    /// A failure is only a warning.
    pub ignore_error: bool,
}

impl BuildOptions {
    /// The context, with what a build argument says of it.
    pub(crate) fn main_context(&self) -> ContextLocation {
        let keep =
            self.plan.build_args.get("BUILDKIT_CONTEXT_KEEP_GIT_DIR").map(|value| value.to_lowercase());
        let mut context = self.context.clone();
        match (&mut context, keep.as_deref()) {
            (ContextLocation::Git(url), Some("1" | "t" | "true")) => url.keep_git_dir = true,
            (ContextLocation::Git(url), Some("0" | "f" | "false")) => url.keep_git_dir = false,
            _ => {}
        }
        context
    }

    /// Without repeats. `None` leaves the choice to the plan.
    pub(crate) fn target_platforms(&self) -> Vec<Option<&Platform>> {
        let mut platforms = Vec::new();
        for platform in self.platforms.iter().map(Some) {
            if !platforms.contains(&platform) {
                platforms.push(platform);
            }
        }
        platforms.resize(platforms.len().max(1), None);
        platforms
    }
}

impl Output {
    pub fn is_stdout(&self) -> bool {
        matches!(self.target, Target::Archive(None) | Target::FilesTar(None))
    }
}

impl fmt::Display for CacheLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry(reference) => f.write_str(&reference.familiar()),
            Self::Directory { path, .. } => path.display().fmt(f),
        }
    }
}
