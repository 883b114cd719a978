//! Why an image or a container could not be explained.

use std::io;

use overply_disk::DiskError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("layer {number} ({digest}): {cause}")]
    Layer { number: usize, digest: String, cause: overply_image::Error },
    #[error("expected a size such as 50MB or 1GiB, or a share such as 10%")]
    InvalidLimit,
    #[error("cannot find the container {name:?}: {}", attempts.join("; "))]
    NoContainer { name: String, attempts: Vec<String> },
    #[error("the container uses the storage driver {0:?}; only OverlayFS drivers can be explained")]
    UnsupportedDriver(String),
    #[error("{program}: {problem}")]
    Program { program: &'static str, problem: String },
    #[error("cannot measure Docker: {0}")]
    Probe(String),
    #[error(transparent)]
    Docker(#[from] overply_registry::Error),
    #[error(transparent)]
    Disk(#[from] DiskError),
}

impl Error {
    /// Advice for the user, where there is any.
    pub fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Disk(DiskError::Io { source, .. }) => match source.kind() {
                io::ErrorKind::PermissionDenied => {
                    "reading a container's files needs root, or `podman unshare` for rootless Podman"
                }
                io::ErrorKind::NotFound => "run this on the machine that holds the container's files",
                _ => return None,
            },
            Self::Program { program: "ctr", .. } => {
                "Docker's containerd store is read through `ctr`, as root; before Docker 27, \
                 CONTAINERD_ADDRESS must name containerd's socket unless it is in the usual place"
            }
            Self::Docker(error) => return error.hint(),
            _ => return None,
        };
        Some(hint.to_owned())
    }
}
