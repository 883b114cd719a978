//! Absolute HTTP URLs that are safe to show.

use std::fmt;

use overply_text::redact_url;
use percent_encoding::percent_decode_str;
use url::{Origin, ParseError, Position};

use crate::error::{Error, Result};

/// Displays without its user, password and query, any of which may be a secret.
#[derive(Clone)]
pub(crate) struct Url(url::Url);

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::checked(text, url::Url::parse(text))
    }

    /// Resolves a `Location` header against this URL.
    pub(crate) fn join(&self, location: &str) -> Result<Self> {
        Self::checked(location, self.0.join(location))
    }

    fn checked(text: &str, parsed: Result<url::Url, ParseError>) -> Result<Self> {
        let problem = match parsed {
            Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(Self(url)),
            Ok(_) | Err(ParseError::RelativeUrlWithoutBase) => "it must start with http:// or https://",
            Err(_) => "its host or port is malformed",
        };
        Err(Error::InvalidUrl { url: redact_url(text), problem })
    }

    /// Another path on the same server.
    pub(crate) fn at(&self, path: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(path);
        url.set_query(None);
        Self(url)
    }

    pub(crate) fn with_parameter(mut self, name: &str, value: &str) -> Self {
        self.0.query_pairs_mut().append_pair(name, value);
        self
    }

    pub(crate) fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub(crate) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.port_or_known_default().unwrap_or_default()
    }

    /// The decoded user and password.
    pub(crate) fn userinfo(&self) -> Option<(String, String)> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (user, password) = (self.0.username(), self.0.password().unwrap_or_default());
        self.0.authority().contains('@').then(|| (decode(user), decode(password)))
    }

    pub(crate) fn path(&self) -> &str {
        self.0.path()
    }

    pub(crate) fn origin(&self) -> Origin {
        self.0.origin()
    }

    /// The text to request, query included.
    pub(crate) fn target(&self) -> String {
        format!("{self}{}", &self.0[Position::AfterPath..Position::AfterQuery])
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.0.scheme(), &self.0[Position::BeforeHost..Position::AfterPath])
    }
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
            ("./sha256:1", "https://a.example/v2/x/blobs/sha256:1"),
            ("?new=2", "https://a.example/v2/x/blobs/y?new=2"),
        ] {
            assert_eq!(base.join(location).unwrap().target(), joined);
        }
        assert!(base.join("file:///etc/passwd").is_err());
    }

    #[test]
    fn never_shows_a_secret() {
        let url = Url::parse("HTTPS://me:p%40ss@a.example/f?token=1").unwrap();
        assert_eq!(url.userinfo(), Some(("me".into(), "p@ss".into())));
        assert_eq!(url.target(), "https://a.example/f?token=1");
        assert_eq!(url.to_string(), "https://a.example/f");
        let error = Url::parse("https://me:secret@a.example:port/?secret").err().unwrap();
        assert!(!error.to_string().contains("secret"), "{error}");
    }
}
