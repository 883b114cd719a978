//! An error as the user sees it: the cause, where it is, and what to do about it.

use std::error::Error;
use std::process::ExitCode;

use overply_dockerfile::Span;
use overply_text::Printable;

use crate::snippet::{Severity, SourceFile};

pub struct Failure(Box<Details>);

struct Details {
    message: String,
    place: Option<(SourceFile, Span)>,
    /// Lines that follow the message, such as a command's last output.
    quoted: Vec<String>,
    hints: Vec<String>,
    exit_code: u8,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            message: message.into(),
            place: None,
            quoted: Vec::new(),
            hints: Vec::new(),
            exit_code: 1,
        }))
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hints.push(hint.into());
        self
    }

    /// Shows `span` of `file`, marked.
    pub fn at(mut self, file: &SourceFile, span: Span) -> Self {
        self.0.hints.extend(overply_dockerfile::describe_invisible(&file.text, span));
        self.0.place = Some((file.clone(), span));
        self
    }

    pub fn quoting(mut self, lines: Vec<String>) -> Self {
        self.0.quoted = lines;
        self
    }

    pub fn exit_code(mut self, code: u8) -> Self {
        self.0.exit_code = code;
        self
    }

    /// Puts what was being done before the message.
    pub fn context(mut self, context: impl std::fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// What to print, and the code to exit with.
    pub fn render(self) -> (String, ExitCode) {
        let Details { message, place, quoted, hints, exit_code } = *self.0;
        let mut lines = vec![match place {
            Some((file, span)) => file.annotate(Severity::Error, &message, span),
            None => format!("error: {}", Printable(&message)),
        }];
        lines.extend(quoted.iter().map(|line| format!("  > {}", Printable(line))));
        lines.extend(hints.iter().map(|hint| format!("hint: {}", Printable(hint))));
        (lines.join("\n"), ExitCode::from(exit_code))
    }
}

impl<E: Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut failure = Self::new(error.to_string());
        for cause in std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()) {
            let text = cause.to_string();
            if !failure.0.message.contains(&text) {
                failure.0.message += &format!(": {text}");
            }
            failure.0.hints.extend(hint_of(cause).filter(|hint| !failure.0.hints.contains(hint)));
        }
        failure
    }
}

/// A `transparent` variant hides its inner error from this, so its enum passes the hint on.
fn hint_of(error: &(dyn Error + 'static)) -> Option<String> {
    // An I/O error's `source` passes over the error that it wraps.
    if let Some(error) = error.downcast_ref::<std::io::Error>() {
        return hint_of(error.get_ref()?);
    }
    if let Some(error) = error.downcast_ref::<overply_store::StoreError>() {
        return error.hint().map(str::to_owned);
    }
    if let Some(error) = error.downcast_ref::<overply_containers::Error>() {
        return error.hint().map(str::to_owned);
    }
    if let Some(error) = error.downcast_ref::<overply_images::Error>() {
        return error.hint();
    }
    if let Some(error) = error.downcast_ref::<overply_explain::Error>() {
        return error.hint();
    }
    error.downcast_ref::<overply_registry::Error>()?.hint()
}
