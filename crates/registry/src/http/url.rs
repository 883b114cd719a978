//! Absolute HTTP URLs.

use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ureq::http::uri::Authority;

use crate::error::{Error, Result};

const UNSAFE_IN_TARGET: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const UNSAFE_IN_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Displays without its password and query, either of which may be a secret.
#[derive(Clone)]
pub(crate) struct Url {
    https: bool,
    authority: Authority,
    /// The decoded `user:password`.
    userinfo: Option<String>,
    path: String,
    query: String,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let invalid = |problem| Error::InvalidUrl { url: redact(text), problem };
        let (https, rest) = match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (true, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (false, rest),
            _ => return Err(invalid("it must start with http:// or https://")),
        };
        let (authority, target) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (userinfo, address) = match authority.rsplit_once('@') {
            Some((userinfo, address)) => (Some(decode(userinfo)), address),
            None => (None, authority),
        };
        let authority: Authority = address.parse().map_err(|_| invalid("its host is malformed"))?;
        if authority.host().is_empty() || (authority.port().is_none() && authority.host() != address) {
            return Err(invalid("its host or port is malformed"));
        }
        Ok(Self { https, authority, userinfo, path: "/".into(), query: String::new() }.at(target))
    }

    /// Resolves a `Location` header against this URL.
    pub(crate) fn join(&self, location: &str) -> Result<Self> {
        if location.starts_with("//") {
            return Self::parse(&format!("{}:{location}", self.scheme()));
        }
        if location.split(['/', '?', '#']).next().is_some_and(|start| start.ends_with(':')) {
            return Self::parse(location);
        }
        Ok(self.at(location))
    }

    /// The same server, with an absolute or relative path and a query.
    pub(crate) fn at(&self, target: &str) -> Self {
        let target = target.split('#').next().unwrap_or_default();
        let target = utf8_percent_encode(target, UNSAFE_IN_TARGET).to_string();
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let path = match path {
            "" => self.path.clone(),
            _ if path.starts_with('/') => path.into(),
            _ => {
                let mut segments: Vec<_> = self.path.split('/').skip(1).collect();
                segments.pop();
                for segment in path.split('/').filter(|segment| *segment != ".") {
                    if segment == ".." {
                        segments.pop();
                    } else {
                        segments.push(segment);
                    }
                }
                format!("/{}", segments.join("/"))
            }
        };
        Self { path, query: query.into(), ..self.clone() }
    }

    pub(crate) fn with_parameter(mut self, name: &str, value: &str) -> Self {
        let separator = if self.query.is_empty() { "" } else { "&" };
        self.query = format!("{}{separator}{name}={}", self.query, encode(value));
        self
    }

    pub(crate) fn with_https(&self, https: bool) -> Self {
        Self { https, ..self.clone() }
    }

    pub(crate) fn is_https(&self) -> bool {
        self.https
    }

    fn scheme(&self) -> &'static str {
        if self.https { "https" } else { "http" }
    }

    pub(crate) fn host(&self) -> &str {
        self.authority.host()
    }

    pub(crate) fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.https { 443 } else { 80 })
    }

    /// The host, with the port if one was written.
    pub(crate) fn address(&self) -> &str {
        self.authority.as_str()
    }

    pub(crate) fn userinfo(&self) -> Option<(&str, &str)> {
        self.userinfo.as_deref().map(|both| both.split_once(':').unwrap_or((both, "")))
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    pub(crate) fn origin(&self) -> String {
        format!("{}://{}:{}", self.scheme(), self.host().to_ascii_lowercase(), self.port())
    }

    /// The text to request, query included.
    pub(crate) fn target(&self) -> String {
        if self.query.is_empty() { self.to_string() } else { format!("{self}?{}", self.query) }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme(), self.authority, self.path)
    }
}

/// Encodes a value for a query or a form.
pub(crate) fn encode(value: &str) -> String {
    utf8_percent_encode(value, UNSAFE_IN_VALUE).to_string()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// `url` without its user, password and query, for showing it.
pub fn redact(url: &str) -> String {
    let url = url.split('?').next().unwrap_or_default();
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_every_form_of_location() {
        let base = Url::parse("https://a.example/v2/x/blobs/y?old=1").unwrap();
        for (location, joined) in [
            ("http://b.example:81/p?q=1", "http://b.example:81/p?q=1"),
            ("//b.example/p", "https://b.example/p"),
            ("/p q?next=http://c", "https://a.example/p%20q?next=http://c"),
            ("../z#part", "https://a.example/v2/x/z"),
            ("sha256:1", "https://a.example/v2/x/blobs/sha256:1"),
            ("?new=2", "https://a.example/v2/x/blobs/y?new=2"),
        ] {
            assert_eq!(base.join(location).unwrap().target(), joined);
        }
        assert!(base.join("file:///etc/passwd").is_err());
    }

    #[test]
    fn never_shows_a_secret() {
        let url = Url::parse("HTTPS://me:p%40ss@a.example/f?token=1").unwrap();
        assert_eq!(url.userinfo(), Some(("me", "p@ss")));
        assert_eq!(url.to_string(), "https://a.example/f");
        let error = Url::parse("https://me:secret@a.example:port/?secret").err().unwrap();
        assert!(!error.to_string().contains("secret"), "{error}");
    }
}
