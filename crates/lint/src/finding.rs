//! What lint reports.

use overply_dockerfile::Span;

use crate::{Cost, Level, Rule};

/// `message` and `help` quote the user's text, so a terminal needs them escaped.
#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: Rule,
    pub level: Level,
    pub span: Span,
    pub message: String,
    pub help: String,
    pub cost: Option<Cost>,
    /// A rewrite that keeps the image the same, in order of position. Empty if there is none.
    pub fix: Vec<Edit>,
}

impl Finding {
    pub(crate) fn new(
        rule: Rule,
        level: Level,
        span: Span,
        message: String,
        help: impl Into<String>,
    ) -> Self {
        Self { rule, level, span, message, help: help.into(), cost: None, fix: Vec::new() }
    }

    pub(crate) fn not_checked(span: Span, message: String, help: impl Into<String>) -> Self {
        Self::new(Rule::NotChecked, Level::Note, span, message, help)
    }

    pub(crate) fn costing(self, cost: Cost) -> Self {
        Self { cost: Some(cost), ..self }
    }
}

/// Replaces a span of the Dockerfile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub span: Span,
    pub text: String,
}
