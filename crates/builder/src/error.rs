//! Why a build fails.

use overply_disk::DiskError;
use overply_dockerfile::Span;
use overply_plan::PlanError;
use overply_store::StoreError;
use overply_tree::{TreeError, TreePath};

const WITHOUT_CACHE: &str = "if the cache is damaged, delete it, or build without --cache-from";

pub type Result<T, E = BuildError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// Any other error, with the instruction that it belongs to.
    #[error("{cause}")]
    Step { span: Span, cause: Box<BuildError> },
    #[error("the command ended with exit code {code}")]
    Exit { code: u8, last_output: Vec<String> },
    #[error("{path} is not in {place}")]
    SourceNotFound { path: TreePath, place: String, ignored_by: Option<String> },
    #[error("there is no {0} in the context")]
    NoDockerfile(String),
    #[error("cannot copy a directory over {0}, which is not a directory")]
    DirectoryOverFile(TreePath),
    #[error("cannot copy a file over the directory {0}")]
    FileOverDirectory(TreePath),
    #[error("cannot unpack {name}: {source}")]
    Unpack { name: String, source: StoreError },
    #[error("cannot use the shared cache: {0}")]
    CachedLayer(#[source] StoreError),
    #[error("this step needs the {kind} {id:?}, which was not given")]
    Missing { kind: &'static str, id: String },
    #[error("this step requires the secret {id:?}, but the variable {variable} is not set")]
    UnsetSecret { id: String, variable: String },
    #[error("the secret {0:?} has a NUL byte or is not UTF-8, so it cannot be a variable")]
    SecretNotText(String),
    #[error("the filesystem of this step was unmounted while it ran")]
    FilesystemLost,
    #[error("{0}")]
    Refused(String),
    #[error("interrupted")]
    Cancelled,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error(transparent)]
    Image(#[from] overply_image::Error),
    #[error(transparent)]
    Images(#[from] overply_images::Error),
    #[error(transparent)]
    Registry(#[from] overply_registry::Error),
    #[error(transparent)]
    Runtime(#[from] overply_runtime::Error),
    #[error(transparent)]
    IgnoreFile(#[from] overply_context::IgnoreFileError),
    #[error(transparent)]
    Ignore(#[from] overply_dockerfile::IgnoreError),
}

impl BuildError {
    /// The part of the Dockerfile that is at fault.
    pub fn span(&self) -> Option<Span> {
        match self {
            Self::Plan(error) => error.span(),
            Self::Step { span, .. } => Some(*span),
            _ => None,
        }
    }

    /// The last lines that a failed command printed.
    pub fn last_output(&self) -> &[String] {
        match self {
            Self::Step { cause, .. } => cause.last_output(),
            Self::Exit { last_output, .. } => last_output,
            _ => &[],
        }
    }

    /// That of the command that failed.
    pub fn exit_code(&self) -> Option<u8> {
        match self {
            Self::Step { cause, .. } => cause.exit_code(),
            Self::Exit { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// What the user can do about it.
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::Plan(error @ PlanError::Resolve { source, .. }) => {
                error.hint().map(str::to_owned).or_else(|| source.downcast_ref::<Self>()?.hint())
            }
            Self::Plan(error) => error.hint().map(str::to_owned),
            Self::Step { cause, .. } => cause.hint(),
            Self::SourceNotFound { ignored_by, .. } => ignored_by.clone(),
            Self::NoDockerfile(_) => Some("name one inside it with -f".into()),
            Self::Missing { kind: "secret", id } => Some(format!("add --secret id={id},src=FILE")),
            Self::Missing { id, .. } => Some(format!("add --ssh {id}")),
            Self::Store(error) | Self::Unpack { source: error, .. } => error.hint().map(str::to_owned),
            Self::CachedLayer(error) => Some(error.hint().unwrap_or(WITHOUT_CACHE).into()),
            Self::Images(error) => error.hint(),
            Self::Registry(error) => error.hint(),
            _ => None,
        }
    }
}
