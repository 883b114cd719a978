//! A message with the lines of a Dockerfile that it is about.

use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use overply_dockerfile::Span;
use overply_text::Printable;

use crate::output;

#[derive(Clone)]
pub struct SourceFile {
    /// As the user would write it.
    pub name: String,
    pub text: Arc<str>,
}

#[derive(Clone, Copy)]
pub enum Severity {
    Error,
    Warning,
}

impl SourceFile {
    /// The message over the marked lines, for stderr.
    pub fn annotate(&self, severity: Severity, message: &str, span: Span) -> String {
        let level = match severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let bound = |offset: usize| self.text.floor_char_boundary(offset);
        let marked = AnnotationKind::Primary.span(bound(span.start)..bound(span.end.max(span.start)));
        let snippet = Snippet::source(&*self.text).path(Printable(&self.name).to_string()).annotation(marked);
        let renderer =
            if output::wants_colour(&std::io::stderr()) { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[level.primary_title(Printable(message).to_string()).element(snippet)])
    }
}
