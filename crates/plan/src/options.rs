//! What lowering takes besides the Dockerfile, and how it fails.

use std::collections::BTreeMap;

use overply_dockerfile::Span;
use overply_image::{ImageConfig, Platform, Reference};

use crate::{Network, SourceId};

#[derive(Clone, Debug)]
pub struct Options {
    /// The stage to build, if not the last.
    pub target: Option<String>,
    /// The stages before the target are built even if it does not need them.
    pub with_unused_stages: bool,
    pub build_args: BTreeMap<String, String>,
    /// Added to the target's configuration.
    pub labels: BTreeMap<String, String>,
    /// `--platform`. Without it, images are chosen for `build_platform` and the result keeps its base's.
    pub target_platform: Option<Platform>,
    pub build_platform: Platform,
    /// The network of a RUN that names none.
    pub network: Network,
}

impl Default for Options {
    fn default() -> Self {
        Self::new(Platform::host())
    }
}

impl Options {
    pub fn new(build_platform: Platform) -> Self {
        Self {
            target: None,
            with_unused_stages: false,
            build_args: BTreeMap::new(),
            labels: BTreeMap::new(),
            target_platform: None,
            build_platform,
            network: Network::Default,
        }
    }

    pub(crate) fn platform(&self) -> &Platform {
        self.target_platform.as_ref().unwrap_or(&self.build_platform)
    }
}

#[derive(Clone, Debug)]
pub struct Resolved {
    pub id: SourceId,
    /// `None` for a plain tree of files.
    pub config: Option<ImageConfig>,
}

pub type ResolveError = Box<dyn std::error::Error + Send + Sync>;

/// Finds what FROM and `--from` name. It is asked only about what the target needs.
pub trait Resolver {
    /// The named build context called exactly `name`, if there is one. It replaces a stage or an image.
    fn context(&mut self, _name: &str, _: &Platform) -> Result<Option<Resolved>, ResolveError> {
        Ok(None)
    }

    fn image(&mut self, reference: &Reference, platform: &Platform) -> Result<Resolved, ResolveError>;

    /// The main context's time in seconds, if it has one, for `SOURCE_DATE_EPOCH=context`.
    fn context_time(&mut self) -> Result<Option<i64>, ResolveError> {
        Ok(None)
    }
}

/// For those who fetch nothing: there is no named context, and every image is empty.
pub struct EmptyImages;

impl Resolver for EmptyImages {
    fn image(&mut self, _: &Reference, _: &Platform) -> Result<Resolved, ResolveError> {
        Ok(Resolved { id: SourceId(0), config: None })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Dockerfile(#[from] overply_dockerfile::Error),
    /// A fault in the options, such as a target that does not exist.
    #[error("{message}")]
    Options { message: String, hint: Option<String> },
    #[error("cannot use `{name}`")]
    Resolve { name: String, span: Span, hint: Option<String>, source: ResolveError },
}

impl PlanError {
    pub fn span(&self) -> Option<Span> {
        match self {
            Self::Dockerfile(error) => Some(error.span),
            Self::Options { .. } => None,
            Self::Resolve { span, .. } => Some(*span),
        }
    }

    pub fn hint(&self) -> Option<&str> {
        match self {
            Self::Dockerfile(error) => error.hint.as_deref(),
            Self::Options { hint, .. } | Self::Resolve { hint, .. } => hint.as_deref(),
        }
    }
}
