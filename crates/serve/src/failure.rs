//! Errors as BuildKit's clients read them.

use std::error::Error;
use std::fmt::Display;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use overply_dockerfile::Span;
use overply_text::{Printable, shortened};
use prost::Message;
use serde_json::{Value, json};
use tonic::{Code, Status};

use crate::wire::{Detail, Failure, control};

const SOURCE_DETAIL: &str = "github.com/moby/buildkit/errdefs.Source+json";
/// A status travels in headers, of which clients take 16 MiB.
const MAX_MESSAGE_COLUMNS: usize = 10_000;

/// The Dockerfile that spans refer to.
#[derive(Clone, Default)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
}

impl SourceFile {
    fn lines(&self, span: Span) -> [usize; 2] {
        let last = span.end.saturating_sub(1).max(span.start);
        let breaks_before = |offset| self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        [span.start, last].map(|offset| breaks_before(offset) + 1)
    }

    pub fn range(&self, span: Span) -> control::Range {
        let [start, end] = self.lines(span).map(|line| Some(control::Position { line: line as i32 }));
        control::Range { start, end }
    }

    pub fn json(&self) -> Value {
        json!({ "filename": self.name, "data": BASE64_STANDARD.encode(&self.text), "language": "Dockerfile" })
    }

    pub fn ranges_json(&self, span: Span) -> Value {
        let [start, end] = self.lines(span);
        json!([{ "start": { "line": start }, "end": { "line": end } }])
    }

    /// The client shows the lines of `span` above the message.
    pub fn failure_at(&self, span: Span, message: String) -> Status {
        let value = json!({ "info": self.json(), "ranges": self.ranges_json(span) }).to_string().into_bytes();
        let details = vec![Detail { type_url: SOURCE_DETAIL.into(), value }];
        from_wire(&Failure { code: Code::Unknown.into(), message, details })
    }
}

pub fn from_wire(failure: &Failure) -> Status {
    Status::with_details(failure.code.into(), &failure.message, failure.encode_to_vec().into())
}

/// The error with its causes, safe for a terminal.
pub fn describe(error: &dyn Error) -> String {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |&error| error.source()).map(ToString::to_string) {
        if !message.contains(&cause) {
            message += &format!(": {cause}");
        }
    }
    Printable(&shortened(&message, MAX_MESSAGE_COLUMNS)).to_string()
}

pub fn failed(error: impl Error) -> Status {
    Status::unknown(describe(&error))
}

/// For what a client asks and we do not do. buildx prints the code too, unless it is this one.
pub fn refused(reason: impl Display) -> Status {
    Status::unknown(Printable(&reason.to_string()).to_string())
}
