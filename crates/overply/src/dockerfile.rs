//! Finding and reading the Dockerfile that a command is about.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use overply_dockerfile::limits::read_limited;
use overply_dockerfile::{Span, decode};
use overply_plan::PlanError;

use crate::failure::Failure;
use crate::snippet::SourceFile;

pub struct Dockerfile {
    /// `None` for standard input.
    pub path: Option<PathBuf>,
    pub source: SourceFile,
    /// False if comments had bytes that are not UTF-8, which `source` shows as `?`.
    pub is_verbatim: bool,
}

impl Dockerfile {
    /// The context's own Dockerfile, if it has one.
    pub fn find(context: &Path) -> Option<PathBuf> {
        let path = overply_builder::DOCKERFILE_NAMES
            .iter()
            .map(|name| context.join(name))
            .find(|path| path.exists())?;
        Some(path.strip_prefix(".").unwrap_or(&path).to_owned())
    }

    /// Reads the file that `-f` names, which may be `-`, or else the context's own.
    pub fn read(named: Option<&Path>, context: &Path) -> Result<Self, Failure> {
        let missing = || {
            Failure::new(format!("there is no Dockerfile in {}", context.display())).hint("name one with -f")
        };
        let path = named.map(Path::to_owned).or_else(|| Self::find(context)).ok_or_else(missing)?;
        let path = Some(path).filter(|path| path != Path::new("-"));
        let name = path.as_ref().map_or("<stdin>".to_owned(), |path| path.display().to_string());
        let bytes = match &path {
            Some(path) => overply_context::open_build_file(context, path).and_then(read_limited),
            None => read_limited(io::stdin().lock()),
        };
        let bytes = bytes.map_err(|error| {
            Failure::new(format!("cannot read {}: {error}", overply_text::redact_urls(&name)))
        })?;
        Self::decode(path, name, &bytes)
    }

    pub fn decode(path: Option<PathBuf>, name: String, bytes: &[u8]) -> Result<Self, Failure> {
        match decode(bytes) {
            Ok(text) => Ok(Self {
                path,
                is_verbatim: text.as_bytes() == bytes,
                source: SourceFile { name, text: text.into() },
            }),
            Err(error) => {
                let source = SourceFile { name, text: String::from_utf8_lossy(bytes).into() };
                Err(fault_in(&source, error.into()))
            }
        }
    }
}

/// `error` with its hint, and the text that it is about marked.
pub fn fault_in(source: &SourceFile, error: PlanError) -> Failure {
    let (span, hint) = (error.span(), error.hint().map(str::to_owned));
    let failure = hint.into_iter().fold(Failure::from(error), Failure::hint);
    match span {
        // The fault is the whole file's.
        Some(span) if span == Span::default() => failure.context(&source.name),
        Some(span) => failure.at(source, span),
        None => failure,
    }
}

/// The values of `--build-arg`. A bare name takes the environment's value, if there is one.
pub fn build_args(arguments: &[String]) -> BTreeMap<String, String> {
    let pair = |argument: &String| match argument.split_once('=') {
        Some((name, value)) => Some((name.to_owned(), value.to_owned())),
        None => Some((argument.clone(), std::env::var(argument).ok()?)),
    };
    arguments.iter().filter_map(pair).collect()
}
