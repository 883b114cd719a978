//! The forms that credentials take.

/// What proves to a registry who we are.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub(crate) enum Credentials {
    /// A password or an access token, sent to the registry or to its token server.
    Password { username: String, password: String },
    /// An OAuth refresh token, which the token server exchanges for short-lived ones.
    IdentityToken(String),
    /// A bearer token that the registry takes as it is.
    RegistryToken(String),
}
