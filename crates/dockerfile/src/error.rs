//! Faults with their places, and guesses at what was meant.

use crate::Span;
use crate::limits::{MAX_EXPANSION_BYTES, MAX_EXPANSION_DEPTH, MAX_PATTERN_STEPS};

/// A fault in a Dockerfile, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub span: Span,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { message: message.into(), span, hint: None }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Adds a hint if one of `known` is close to what was `written`.
    pub fn suggesting<'a>(self, written: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match did_you_mean(written, known) {
            Some(name) => self.with_hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExpandError {
    #[error("a closing `{0}` is missing")]
    Unclosed(char),
    #[error("`${{` must be followed by a variable's name")]
    NoName,
    #[error("unsupported modifier `{0}` in a substitution")]
    Modifier(String),
    #[error("invalid escape in the pattern `{0}`")]
    Pattern(String),
    #[error("{name}: {message}")]
    Required { name: String, message: String },
    #[error("variables expand to more than the limit of {} MiB", MAX_EXPANSION_BYTES >> 20)]
    TooLarge,
    #[error("substitutions nest deeper than the limit of {MAX_EXPANSION_DEPTH}")]
    TooDeep,
    #[error("patterns in substitutions take more than the limit of {MAX_PATTERN_STEPS} steps")]
    TooCostly,
}

/// The name that `written` is most likely a typo of, ignoring case.
pub fn did_you_mean<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 128;
    if written.len() > LONGEST_NAME {
        return None;
    }
    let written = written.to_lowercase();
    let tolerance = if written.trim_start_matches('-').len() <= 4 { 1 } else { 2 };
    known
        .into_iter()
        .filter(|name| name.len().abs_diff(written.len()) <= tolerance)
        .map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}
