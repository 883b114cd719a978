//! An answer whose body has not been read yet.

use std::io::{ErrorKind, Read};
use std::time::{Duration, SystemTime};

use overply_image::Digest;
use overply_text::redact_urls;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result, quote_foreign};
use crate::url::Url;

const MAX_ERROR_BYTES: u64 = 64 << 10;

pub(crate) struct Response {
    /// Where the answer came from, after redirects.
    pub(crate) url: Url,
    head: ureq::http::response::Parts,
    body: ureq::BodyReader<'static>,
}

impl Response {
    pub(super) fn new(url: Url, raw: ureq::http::Response<ureq::Body>) -> Self {
        let (head, body) = raw.into_parts();
        Self { url, head, body: body.into_reader() }
    }

    pub(crate) fn status(&self) -> u16 {
        self.head.status.as_u16()
    }

    pub(crate) fn header(&self, name: &'static str) -> Option<&str> {
        self.headers(name).next()
    }

    pub(crate) fn headers(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.head.headers.get_all(name).iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok())
    }

    pub(crate) fn date(&self, name: &'static str) -> Option<SystemTime> {
        httpdate::parse_http_date(self.header(name)?).ok()
    }

    pub(crate) fn content_digest(&self) -> Option<Digest> {
        self.header("docker-content-digest")?.parse().ok()
    }

    pub(crate) fn bad(&self, problem: impl Into<String>) -> Error {
        Error::BadAnswer { url: self.url.to_string(), problem: problem.into() }
    }

    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.body.read(buffer).map_err(|error| classify(&self.url, error.into()))
    }

    pub(crate) fn into_reader(self) -> impl Read + Send + 'static {
        self.body
    }

    /// The whole body, refused past `limit` bytes.
    pub(crate) fn bytes(&mut self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let outcome = (&mut self.body).take(limit + 1).read_to_end(&mut bytes);
        outcome.map_err(|error| classify(&self.url, error.into()))?;
        if bytes.len() as u64 > limit {
            return Err(self.bad(format!("it is larger than the limit of {limit} bytes")));
        }
        Ok(bytes)
    }

    pub(crate) fn json<T: DeserializeOwned>(&mut self, limit: u64) -> Result<T> {
        // serde's own message can quote the body, which may be a token.
        serde_json::from_slice(&self.bytes(limit)?).map_err(|_| self.bad("it is not the expected JSON"))
    }

    /// Reads a short body to its end, so that the connection can be used again. A failure only closes it.
    pub(crate) fn discard(mut self) {
        drop(self.bytes(MAX_ERROR_BYTES));
    }

    /// Turns any status but 2xx into an error.
    pub(crate) fn success(self) -> Result<Self> {
        if self.head.status.is_success() { Ok(self) } else { Err(self.into_error()) }
    }

    pub(crate) fn into_error(mut self) -> Error {
        let seconds = self.header("retry-after").and_then(|text| text.trim().parse().ok());
        let until =
            self.date("retry-after").map(|date| date.duration_since(SystemTime::now()).unwrap_or_default());
        let retry_after = seconds.map(Duration::from_secs).or(until);
        Error::Status {
            message: self.message(),
            url: self.url.to_string(),
            status: self.status(),
            retry_after,
        }
    }

    pub(crate) fn not_found(mut self, reference: String) -> Error {
        Error::NotFound { reference, message: self.explanation().unwrap_or_default() }
    }

    pub(crate) fn message(&mut self) -> String {
        self.explanation().unwrap_or_else(|| self.head.status.canonical_reason().unwrap_or_default().into())
    }

    /// The server's explanation of an error, in the forms that registries and Docker use.
    fn explanation(&mut self) -> Option<String> {
        let body = self.bytes(MAX_ERROR_BYTES).unwrap_or_default();
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let errors = json["errors"].as_array().map_or(std::slice::from_ref(&json), Vec::as_slice);
        let mut text = errors.iter().filter_map(describe).collect::<Vec<_>>().join("; ");
        if text.is_empty() && self.header("content-type").is_some_and(|kind| kind.starts_with("text/plain")) {
            text = String::from_utf8(body).unwrap_or_default();
        }
        Some(quote_foreign(&redact_urls(&text))).filter(|text| !text.is_empty())
    }
}

/// A message is often only the name of a code, and the reason is in `detail`, which may be any JSON.
fn describe(error: &Value) -> Option<String> {
    let field = |name: &str| match &error[name] {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()).filter(|json| !matches!(json.as_str(), "null" | "{}" | "[]")),
    };
    let message = ["message", "msg", "details", "error_description", "code"].into_iter().find_map(field);
    match (message, field("detail")) {
        (Some(message), Some(detail)) if message != detail => Some(format!("{message}: {detail}")),
        (message, detail) => message.or(detail),
    }
}

pub(super) fn classify(url: &Url, error: ureq::Error) -> Error {
    let url = url.to_string();
    match error {
        ureq::Error::Timeout(_) => Error::Interrupted { url, cause: "timed out".into() },
        ureq::Error::Io(error) => {
            let cause = quote_foreign(&error.to_string());
            match error.kind() {
                _ if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
                    Error::Tls { url, cause }
                }
                // The standard library gives the resolver's errors no kind.
                _ if cause.starts_with("failed to lookup address") => Error::UnknownHost { url, cause },
                ErrorKind::UnexpectedEof
                | ErrorKind::ConnectionReset
                | ErrorKind::ConnectionAborted
                | ErrorKind::BrokenPipe
                | ErrorKind::Interrupted
                | ErrorKind::TimedOut => Error::Interrupted { url, cause },
                _ => Error::Unreachable { url, cause },
            }
        }
        ureq::Error::Protocol(_) | ureq::Error::LargeResponseHeader(..) => {
            Error::BadAnswer { url, problem: quote_foreign(&error.to_string()) }
        }
        other => Error::Unreachable { url, cause: quote_foreign(&other.to_string()) },
    }
}
