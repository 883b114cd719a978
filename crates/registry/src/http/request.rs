//! A request that can be sent more than once.

use std::io::{self, Read};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ureq::http::Method;
use ureq::{Agent, SendBody};

use super::response::{Response, classify};
use crate::error::{Error, Result};
use crate::url::Url;

#[derive(Clone)]
pub(crate) struct Request<'a> {
    pub(super) method: Method,
    pub(crate) url: Url,
    headers: Vec<(&'static str, String)>,
    pub(super) body: Body<'a>,
    /// How long the answer to a stream may take, if not the usual time.
    patience: Option<Duration>,
}

#[derive(Clone)]
pub(crate) enum Body<'a> {
    None,
    Bytes(&'a [u8]),
    /// An encoded form, which holds credentials.
    Form(String),
    /// Opened anew for each attempt. Without a size it is sent in chunks.
    Stream {
        size: Option<u64>,
        open: &'a dyn Fn() -> Result<Box<dyn Read + 'a>>,
    },
}

impl<'a> Request<'a> {
    fn new(method: Method, url: Url, body: Body<'a>) -> Self {
        Self { method, url, headers: Vec::new(), body, patience: None }
    }

    pub(crate) fn get(url: Url) -> Self {
        Self::new(Method::GET, url, Body::None)
    }

    pub(crate) fn head(url: Url) -> Self {
        Self::new(Method::HEAD, url, Body::None)
    }

    pub(crate) fn delete(url: Url) -> Self {
        Self::new(Method::DELETE, url, Body::None)
    }

    pub(crate) fn post(url: Url, body: Body<'a>) -> Self {
        Self::new(Method::POST, url, body)
    }

    pub(crate) fn put(url: Url, body: Body<'a>) -> Self {
        Self::new(Method::PUT, url, body)
    }

    pub(crate) fn form(url: Url, fields: &[(&str, &str)]) -> Self {
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Self::post(url, Body::Form(form)).header("content-type", "application/x-www-form-urlencoded")
    }

    pub(crate) fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(crate) fn optional_header(mut self, header: Option<(&'static str, String)>) -> Self {
        self.headers.extend(header);
        self
    }

    pub(crate) fn patience(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// One exchange, with no redirect or retry.
    pub(crate) fn run(&self, agent: &Agent, authorization: Option<&str>) -> Result<Response> {
        let mut builder = ureq::http::Request::builder().method(self.method.clone()).uri(self.url.target());
        let headers = self.headers.iter().map(|(name, value)| (*name, value.as_str()));
        for (name, value) in headers.chain(authorization.map(|value| ("authorization", value))) {
            builder = builder.header(name, value);
        }
        let unsendable = |_| Error::InvalidUrl {
            url: self.url.to_string(),
            problem: "it, or a header for it, has characters that HTTP cannot carry",
        };
        let outcome = match &self.body {
            Body::None => agent.run(builder.body(()).map_err(unsendable)?),
            Body::Bytes(bytes) => agent.run(builder.body(*bytes).map_err(unsendable)?),
            Body::Form(form) => agent.run(builder.body(form.as_bytes()).map_err(unsendable)?),
            Body::Stream { size, open } => {
                if let Some(size) = size {
                    builder = builder.header("content-length", *size);
                }
                let mut source = Source { reader: open()?, missing: size.unwrap_or(0), failure: None };
                let request = builder.body(SendBody::from_reader(&mut source)).map_err(unsendable)?;
                let patience = self.patience.or(agent.config().timeout_per_read());
                let outcome = agent.run(agent.configure_request(request).timeout_per_read(patience).build());
                if let Some(failure) = source.failure {
                    return Err(Error::Source(failure));
                }
                outcome
            }
        };
        let raw = outcome.map_err(|error| classify(&self.url, error));
        let raw = raw.inspect_err(|error| tracing::debug!("{}: {error}", self.method))?;
        tracing::debug!("{} {}: {}", self.method, self.url, raw.status());
        Ok(Response::new(self.url.clone(), raw))
    }
}

/// The value of an `Authorization` header.
pub fn basic_authorization(username: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{username}:{password}")))
}

/// Keeps a failure of the local data apart from those of the network, which are retried.
struct Source<'a> {
    reader: Box<dyn Read + 'a>,
    missing: u64,
    failure: Option<io::Error>,
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.failure = Some(match self.reader.read(buffer) {
            Ok(0) if self.missing > 0 && !buffer.is_empty() => {
                io::Error::other(format!("it ends {} bytes early", self.missing))
            }
            Ok(count) => {
                self.missing = self.missing.saturating_sub(count as u64);
                return Ok(count);
            }
            Err(error) => error,
        });
        Err(io::Error::other("the body is unreadable"))
    }
}
