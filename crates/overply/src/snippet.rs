//! A message with the lines of a Dockerfile that it is about.

use std::io::IsTerminal;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use overply_dockerfile::Span;
use overply_text::{Printable, mask_urls};

#[derive(Clone, Default)]
pub struct SourceFile {
    /// As the user would write it.
    pub name: String,
    pub text: Arc<str>,
}

#[derive(Clone, Copy)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// What is said about a span.
pub struct Note<'a> {
    pub severity: Severity,
    /// A lint rule's name.
    pub code: Option<&'a str>,
    pub message: &'a str,
    pub span: Span,
    pub help: Option<&'a str>,
}

pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

impl SourceFile {
    /// The message over the marked lines, for stderr.
    pub fn annotate(&self, severity: Severity, message: &str, span: Span) -> String {
        let note = Note { severity, code: None, message, span, help: None };
        self.render(&note, wants_colour(&std::io::stderr()))
    }

    pub fn render(&self, note: &Note<'_>, colour: bool) -> String {
        let level = match note.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let printable = |text| Printable(text).to_string();
        let (lines, marked) = self.lines_of(note.span);
        let snippet = Snippet::source(lines)
            .line_start(note.span.position(&self.text).0)
            .path(printable(&self.name))
            .annotation(AnnotationKind::Primary.span(marked.range()));
        let title = note
            .code
            .into_iter()
            .fold(level.primary_title(printable(note.message)), |title, code| title.id(code));
        let group =
            title.element(snippet).elements(note.help.map(|help| Level::HELP.message(printable(help))));
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }

    /// The lines that `span` touches, and its place in them. The renderer's time grows with what it is given.
    fn lines_of(&self, span: Span) -> (String, Span) {
        let text = &*self.text;
        let (start, end) =
            (text.floor_char_boundary(span.start), text.floor_char_boundary(span.end.max(span.start)));
        let mark = text.len() - text.trim_start_matches('\u{feff}').len();
        let first = text[..start].rfind('\n').map_or(mark.min(start), |index| index + 1);
        let last = text[end..].find('\n').map_or(text.len(), |index| end + index + 1);
        // The renderer hides only the ASCII control characters. This stand-in is as long as the others.
        let lines = mask_urls(&text[first..last]).replace(|c: char| c.is_control() && !c.is_ascii(), "¿");
        (lines, Span::new(start - first, end - first))
    }
}
