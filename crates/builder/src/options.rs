//! What a user can ask of a build.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use overply_image::{Annotation, Compression, MediaTypes, Platform, Reference};
use overply_plan::GitUrl;
use overply_runtime::Limits;
use overply_store::Recoding;

use crate::caller::{Caller, LentImages, SentDirectory, SentLayout};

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
    /// Record what each RUN observes, and skip one whose observations still hold.
    pub reuse_steps: bool,
    pub cache_from: Vec<CacheLocation>,
    pub cache_to: Vec<CacheExport>,
    /// A step that ran before this moment is not taken from a cache.
    pub cache_since: Option<jiff::Timestamp>,
    /// Paths to which COPY and ADD write nothing. The executor must keep them from RUN's layers.
    pub ignored: Vec<String>,
    /// The bytes past which the store's cache is cut back after the build.
    pub cache_limit: Option<u64>,
    pub secrets: BTreeMap<String, Vec<u8>>,
    /// The secrets that are empty only because a variable is not set, each with its name.
    pub unset_secrets: BTreeMap<String, String>,
    /// The socket of each SSH agent.
    pub agents: BTreeMap<String, PathBuf>,
    /// The client of a server, who is asked for secrets, agents and logins.
    pub caller: Option<Arc<dyn Caller>>,
    /// `None` is the host's own address.
    pub extra_hosts: Vec<(String, Option<IpAddr>)>,
    /// Of each RUN.
    pub limits: Limits,
    pub debug_shell: bool,
    /// An inline cache overrides it.
    pub layering: Layering,
    pub outputs: Vec<Output>,
    /// Compress the layers even if no output needs that, to learn the manifest's digest.
    pub wants_descriptor: bool,
    pub provenance: Option<Provenance>,
    /// Build nothing, and find which of Docker's build checks fail.
    pub check_only: bool,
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
    Sent(SentDirectory),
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
    SentLayout(SentLayout),
    Lent(LentImages),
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
    pub recoding: Recoding,
    pub media_types: MediaTypes,
    pub annotations: Vec<Annotation>,
    /// The image gets its digest in the names' repositories, and no tag.
    pub by_digest: bool,
    /// The store knows the image by its digest too.
    pub is_canonical: bool,
    /// The names' registries may lack trusted TLS.
    pub is_insecure: bool,
    /// Otherwise an attestation has the form of an image.
    pub attests_as_artifact: bool,
    /// Whether each platform's files get a directory. By default they do if there are several.
    pub platform_split: Option<bool>,
}

/// A statement of how the image was built.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// With the Dockerfile, the arguments, the labels and the ids of secrets.
    pub is_detailed: bool,
    /// Only for pushes, and for outputs that have an index anyway.
    pub is_inline_only: bool,
    /// The user's claim.
    pub is_reproducible: bool,
    pub builder_id: String,
    /// What the client says of the context's repository.
    pub vcs: BTreeMap<String, String>,
}

/// A path of `None` is standard output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Store,
    /// Nowhere: only the image's digests are wanted.
    Digest,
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
    /// A cache of its own, or an image with an inline one.
    Registry {
        reference: Reference,
        insecure: bool,
    },
    /// An OCI layout.
    Directory {
        path: PathBuf,
        tag: String,
    },
    /// Only for reading.
    Sent(SentLayout),
    GitHub(GitHubCache),
    /// In the image that is built. It can only be written.
    Inline,
}

/// GitHub Actions' cache service. `url` and `token` are empty outside an action.
#[derive(Clone, derive_more::Debug)]
pub struct GitHubCache {
    pub url: String,
    #[debug(skip)]
    pub token: String,
    pub scope: String,
}

#[derive(Clone, Debug)]
pub struct CacheExport {
    pub location: CacheLocation,
    /// Otherwise only the steps whose layers are in the image.
    pub all_stages: bool,
    /// With the directories of `RUN --mount=type=cache`.
    pub mounts: bool,
    pub compression: Compression,
    pub recoding: Recoding,
    pub media_types: MediaTypes,
    /// A failure is only a warning.
    pub ignore_error: bool,
}

impl BuildOptions {
    /// The context, with what a build argument says of it.
    pub(crate) fn main_context(&self) -> ContextLocation {
        let mut context = self.context.clone();
        if let (ContextLocation::Git(url), Some(keep)) =
            (&mut context, self.switch("BUILDKIT_CONTEXT_KEEP_GIT_DIR"))
        {
            url.keep_git_dir = keep;
        }
        context
    }

    pub(crate) fn has_inline_cache(&self) -> bool {
        self.cache_to.iter().any(CacheExport::is_inline) || self.switch("BUILDKIT_INLINE_CACHE") == Some(true)
    }

    /// Whether even one platform gets an index, and its files a directory.
    pub(crate) fn is_multi_platform(&self) -> bool {
        self.target_platforms().len() > 1 || self.switch("BUILDKIT_MULTI_PLATFORM") == Some(true)
    }

    /// An inline cache has only the image's layers to offer, so they must be those of the steps.
    pub(crate) fn layering(&self) -> Layering {
        if self.has_inline_cache() { Layering::Keep } else { self.layering }
    }

    fn switch(&self, build_arg: &str) -> Option<bool> {
        boolean(self.plan.build_args.get(build_arg)?)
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
    pub fn new(target: Target, names: Vec<Reference>) -> Self {
        Self {
            target,
            names,
            compression: Compression::default(),
            recoding: Recoding::default(),
            media_types: MediaTypes::default(),
            annotations: Vec::new(),
            by_digest: false,
            is_canonical: false,
            is_insecure: false,
            attests_as_artifact: true,
            platform_split: None,
        }
    }

    pub fn is_image(&self) -> bool {
        !matches!(self.target, Target::Files(_) | Target::FilesTar(_))
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self.target, Target::Archive(None) | Target::FilesTar(None))
    }
}

impl CacheExport {
    pub fn new(location: CacheLocation) -> Self {
        let (compression, recoding, media_types) = Default::default();
        Self {
            location,
            all_stages: false,
            mounts: false,
            compression,
            recoding,
            media_types,
            ignore_error: false,
        }
    }

    pub(crate) fn is_inline(&self) -> bool {
        matches!(self.location, CacheLocation::Inline)
    }
}

impl GitHubCache {
    pub(crate) fn is_reachable(&self) -> bool {
        !self.url.is_empty() && !self.token.is_empty()
    }
}

/// As Go reads one.
pub fn boolean(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "1" | "t" | "true" => Some(true),
        "0" | "f" | "false" => Some(false),
        _ => None,
    }
}

impl fmt::Display for CacheLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry { reference, .. } => f.write_str(&reference.familiar()),
            Self::Directory { path, .. } => path.display().fmt(f),
            Self::GitHub(cache) => write!(f, "of GitHub Actions ({})", cache.scope),
            Self::Inline => f.write_str("type=inline"),
            Self::Sent(layout) => f.write_str(&layout.name),
        }
    }
}
