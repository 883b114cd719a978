//! Why a command gave no exit code. Errors cross from the container to the caller, so they hold only text.

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error("no command was given")]
    NoCommand,
    #[error("cannot run {command:?}: {reason}")]
    CommandNotFound { command: String, reason: String },
    #[error("cannot run {command:?}: {reason}")]
    CannotExecute { command: String, reason: String },
    #[error(
        "cannot run {command:?}: it is built for {architecture}, and this host has no binfmt_misc handler \
         for that with the F flag (the package qemu-user-static installs one)"
    )]
    ForeignBinary { command: String, architecture: String },
    #[error("the user {0:?} is not in the image's /etc/passwd")]
    UnknownUser(String),
    #[error("the group {0:?} is not in the image's /etc/group")]
    UnknownGroup(String),
    #[error("the id {0:?} is not between 0 and 2147483647")]
    IdOutOfRange(String),
    #[error(
        "cannot become {uid}:{gid}: this user namespace does not map those ids \
         (add ranges to /etc/subuid and /etc/subgid, and install newuidmap)"
    )]
    UnmappedUser { uid: u32, gid: u32 },
    #[error(
        "cannot give the container a network of its own: {0}; --network host shares the host's, and --network none needs nothing"
    )]
    NoNetwork(String),
    #[error("cannot limit {controller} here: {reason}")]
    NoLimit { controller: String, reason: String },
    #[error("cannot {action}: {cause}")]
    Setup { action: String, cause: String },
    /// Unlike the errors above, this one leaves open whether the command ran.
    #[error("{0}")]
    AfterStart(String),
    #[error("cannot publish ports: {0}")]
    NoPorts(String),
    #[error("the container has ended")]
    Ended,
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// The code with which `docker run` reports this kind of failure.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::CommandNotFound { .. } => 127,
            Self::CannotExecute { .. } | Self::ForeignBinary { .. } => 126,
            _ => 125,
        }
    }

    pub(crate) fn setup(action: impl ToString, cause: impl ToString) -> Self {
        Self::Setup { action: action.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn after_start(self) -> Self {
        Self::AfterStart(self.to_string())
    }
}

pub(crate) trait Context<T> {
    /// Names the action that failed, to follow the word "cannot".
    fn cannot(self, action: impl ToString) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for std::result::Result<T, E> {
    fn cannot(self, action: impl ToString) -> Result<T> {
        self.map_err(|error| Error::setup(action, root_cause(&error)))
    }
}

/// libcontainer's outer errors say only which layer they passed through.
pub(crate) fn root_cause(error: &dyn std::error::Error) -> &dyn std::error::Error {
    error.source().map_or(error, root_cause)
}
