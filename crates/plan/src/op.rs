//! What a step does, with every word expanded and every default filled in.

use overply_dockerfile::Chmod;

use crate::GitUrl;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    /// Changes only the configuration.
    Config,
    /// Creates the missing directories of the clean absolute `path`, owned by `user` (empty for root).
    Workdir {
        path: String,
        user: String,
    },
    Run(RunOp),
    Copy(CopyOp),
}

impl Op {
    /// The trees that the step reads, besides the one that it changes.
    pub fn inputs(&self) -> Vec<Input> {
        match self {
            Self::Config | Self::Workdir { .. } => Vec::new(),
            Self::Copy(copy) => {
                let reads_paths = copy.sources.iter().any(|source| matches!(source, CopySource::Path { .. }));
                reads_paths.then_some(copy.from).into_iter().collect()
            }
            Self::Run(run) => {
                let input = |mount: &Mount| match mount {
                    Mount::Bind(bind) => Some(bind.from),
                    Mount::Cache(cache) => cache.from,
                    _ => None,
                };
                run.mounts.iter().filter_map(input).collect()
            }
        }
    }
}

/// A tree that a step reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The main build context.
    Context,
    /// An empty tree.
    Scratch,
    /// An index into [`crate::Plan::stages`].
    Stage(usize),
    /// An image or a named context.
    Source(SourceId),
}

/// A resolver's own number for an image or a named context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(pub usize);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunOp {
    pub argv: Vec<String>,
    /// `NAME=VALUE` for ENV and for every ARG in scope that has a value.
    pub env: Vec<String>,
    /// `NAME=VALUE` for the proxy arguments that are not in `env`. They are no part of a cache key.
    pub proxy_env: Vec<String>,
    /// As USER gave it; empty for root.
    pub user: String,
    /// Clean and absolute.
    pub cwd: String,
    pub network: Network,
    /// From the build argument `BUILDKIT_SANDBOX_HOSTNAME`.
    pub hostname: Option<String>,
    pub mounts: Vec<Mount>,
    pub script: Option<Script>,
}

/// A heredoc with a `#!` line. It must be readable and executable by everyone at `path` while the step runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    /// A file in `/dev/pipes`.
    pub path: String,
    pub content: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Network {
    #[default]
    Default,
    None,
    Host,
}

/// A `--mount`. Every `target` and `source` is clean and absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mount {
    Bind(BindMount),
    Cache(CacheMount),
    Tmpfs(TmpfsMount),
    Secret(SecretMount),
    Ssh(SshMount),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindMount {
    pub target: String,
    pub from: Input,
    pub source: String,
    /// If false, writes are allowed and then discarded.
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheMount {
    pub target: String,
    pub id: String,
    pub sharing: Sharing,
    pub read_only: bool,
    /// What a new cache starts with.
    pub from: Option<Input>,
    pub source: String,
    /// Of a new, empty cache's directory.
    pub owner: MountOwner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Shared,
    Private,
    Locked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TmpfsMount {
    pub target: String,
    /// In bytes.
    pub size: Option<u64>,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretMount {
    pub id: String,
    /// The file to show the secret in, the variable to put it in, or both.
    pub target: Option<String>,
    pub env: Option<String>,
    pub required: bool,
    pub owner: MountOwner,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SshMount {
    pub id: String,
    pub target: String,
    pub required: bool,
    pub owner: MountOwner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MountOwner {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

/// COPY or ADD.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopyOp {
    /// The tree that [`CopySource::Path`] refers to.
    pub from: Input,
    /// In the order in which they are copied.
    pub sources: Vec<CopySource>,
    /// Clean and absolute.
    pub dest: String,
    /// Written with a trailing slash, or as `.`.
    pub dest_is_dir: bool,
    /// `user` or `user:group`, as names or numbers.
    pub chown: Option<String>,
    pub chmod: Option<Chmod>,
    /// Already false where `--chmod` makes `--link` an ordinary copy.
    pub link: bool,
    /// Valid patterns for `Ignore::from_patterns`, relative to each source.
    pub excludes: Vec<String>,
    pub is_add: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CopySource {
    Path {
        /// Clean and absolute within the input. Any component may be a valid wildcard.
        path: String,
        /// With `--parents`, the ancestor of `path` below which directories are kept: `/`, or what came
        /// before `/./`. The rest of `path` is then an ignore-style pattern, in which `**` works.
        parents_from: Option<String>,
        /// Extract the file if it is a tar archive.
        unpack: bool,
    },
    /// A file of mode 0644.
    Heredoc { name: String, content: String },
    Url {
        url: String,
        /// The file's name if the destination is a directory.
        name: String,
        /// `sha256:`, `sha384:` or `sha512:`, and lower-case hex digits.
        checksum: Option<String>,
        unpack: bool,
    },
    /// `checksum` and `keep_git_dir` include ADD's flags.
    Git(GitUrl),
}
