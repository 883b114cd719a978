//! What can go wrong, and whether it is worth trying again.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use overply_text::{Printable, shortened};

/// The result of everything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. URLs in it carry no password or query, and text from a server no control characters.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{name}: {problem}")]
    Setting { name: String, problem: String },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{}: {problem}", path.display())]
    InvalidFile { path: PathBuf, problem: String },
    #[error("invalid URL {url:?}: {problem}")]
    InvalidUrl { url: String, problem: &'static str },
    #[error("cannot reach {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("cannot reach {url}: {cause}")]
    UnknownHost { url: String, cause: String },
    #[error("the transfer with {url} broke off: {cause}")]
    Interrupted { url: String, cause: String },
    #[error("no trusted TLS connection to {url}: {cause}")]
    Tls { url: String, cause: String },
    #[error("refusing plain HTTP to {url}, which is neither on loopback nor an insecure registry")]
    PlainHttp { url: String },
    #[error("{url} answered {status}{}", after_colon(message))]
    Status { url: String, status: u16, message: String, retry_after: Option<Duration> },
    #[error("bad answer from {url}: {problem}")]
    BadAnswer { url: String, problem: String },
    /// The registry wants other credentials; many also answer so for a repository that does not exist.
    #[error("access to {what} was denied{}", after_colon(message))]
    Denied { registry: String, what: String, message: String },
    #[error("{reference} was not found in the registry{}", after_colon(message))]
    NotFound { reference: String, message: String },
    #[error("{what} has the wrong content: expected {expected}, got {actual}")]
    Mismatch { what: String, expected: String, actual: String },
    #[error("{reference}: {problem}")]
    Unusable { reference: String, problem: String },
    #[error("credential helper {program}: {problem}")]
    Helper { program: String, problem: String },
    #[error("git repository {remote}: {problem}")]
    Git { remote: String, problem: String },
    #[error("Docker at {address}: {problem}")]
    Daemon { address: String, problem: String },
    #[error("cannot read what was to be sent: {0}")]
    Source(io::Error),
    #[error("cannot write the download of {url}: {cause}")]
    Sink { url: String, cause: io::Error },
    #[error(transparent)]
    Image(#[from] overply_image::Error),
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.to_owned(), cause }
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Interrupted { .. } | Self::UnknownHost { .. } | Self::Status { status: 408 | 429 | 500 | 502..=504 | 520..=524, .. }
        )
    }

    /// Advice for the user, where there is any.
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::Denied { registry, .. } => {
                Some(format!("check the name; if it is right, run `overply login {registry}`"))
            }
            Self::Tls { .. } => Some(
                "put a private CA in /etc/docker/certs.d/HOST:PORT/ca.crt, or name a registry without \
                 trusted TLS in OVERPLY_INSECURE_REGISTRIES"
                    .into(),
            ),
            Self::PlainHttp { .. } => Some("name the host in OVERPLY_INSECURE_REGISTRIES to allow it".into()),
            Self::Interrupted { .. } => {
                Some("OVERPLY_TIMEOUT and OVERPLY_RETRIES set how long to try".into())
            }
            _ => None,
        }
    }
}

fn after_colon(message: &str) -> String {
    if message.is_empty() { String::new() } else { format!(": {message}") }
}

/// Turns text from another program into one short line that is safe for a terminal.
pub(crate) fn quote_foreign(text: &str) -> String {
    const MAX_COLUMNS: usize = 600;
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    Printable(&shortened(&words, MAX_COLUMNS)).to_string()
}
