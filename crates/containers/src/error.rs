//! What can go wrong with containers and volumes.

use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

/// The exit code of `run` when the fault is not the command's.
pub const NOT_STARTED: u8 = 125;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] overply_store::StoreError),
    #[error(transparent)]
    Images(#[from] overply_images::Error),
    #[error(transparent)]
    Disk(#[from] overply_disk::DiskError),
    #[error(transparent)]
    Tree(#[from] overply_tree::TreeError),
    #[error(transparent)]
    Runtime(#[from] overply_runtime::Error),
    #[error("cannot mount {given:?}: {reason}")]
    BadMount { given: String, reason: String },
    #[error("{0:?} is mounted twice")]
    DuplicateMount(String),
    #[error(
        "{name:?} is not a {kind} name, which has up to 200 letters, digits and _.- and starts with a letter or digit"
    )]
    BadName { kind: &'static str, name: String },
    #[error("{}:{line}: {reason}", path.display())]
    BadEnvFile { path: PathBuf, line: usize, reason: &'static str },
    #[error("a value of --env has no name before its =")]
    NamelessVariable,
    #[error("the working directory {0:?} is not an absolute path")]
    RelativeDirectory(String),
    #[error("the image {0:?} has no default command, and none was given")]
    NoCommand(String),
    #[error("the name {name:?} is in use by the container {id}")]
    NameInUse { name: String, id: String },
    #[error("there is no container {0:?}")]
    NoSuchContainer(String),
    #[error("{0:?} is the start of more than one container ID")]
    AmbiguousContainer(String),
    #[error("the container {0:?} is running")]
    Running(String),
    #[error("the container {0:?} is not running")]
    NotRunning(String),
    /// What a detached container's monitor failed with.
    #[error("{message}")]
    Monitor { message: String, code: u8 },
    #[error("cannot publish {given:?}: {reason}")]
    BadPort { given: String, reason: &'static str },
    #[error("a container can publish {0} ports at most")]
    TooManyPorts(usize),
    #[error("{0:?} is not a signal")]
    BadSignal(String),
    #[error("the container {0:?} keeps no log")]
    NoLog(String),
    #[error("the copy was killed in the container")]
    CopyKilled,
    #[error("the container {0:?} cannot be paused")]
    NotPaused(String),
    #[error("the container {container:?} came from the image {image:?}, which has been removed")]
    ImageRemoved { container: String, image: String },
    #[error("cannot apply the change {change:?}: {reason}")]
    BadChange { change: String, reason: String },
    #[error("measuring needs {} free on the store's disk", overply_text::Bytes(*.0))]
    NoSpaceToMeasure(u64),
    #[error("there is no volume {0:?}")]
    NoSuchVolume(String),
    #[error("the volume {volume:?} is in use by the container {container:?}")]
    VolumeInUse { volume: String, container: String },
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> Option<&'static str> {
        match self {
            Self::Store(error) | Self::Images(overply_images::Error::Store(error)) => error.hint(),
            Self::BadMount { .. } => Some(
                "the forms are -v [SOURCE:]TARGET[:ro], --tmpfs TARGET[:OPTIONS] and --mount type=TYPE,source=SOURCE,target=TARGET",
            ),
            Self::BadPort { .. } => Some("the form is -p [[ADDRESS:]HOST_PORT:]PORT[/udp]"),
            Self::NotRunning(_) => Some("`overply start` starts it, and `overply logs` shows how it ended"),
            Self::NameInUse { .. } => Some("remove that container with `overply rm`, or choose another name"),
            Self::NoSuchContainer(_) => Some("`overply ps -a` lists the containers"),
            Self::Running(_) => {
                Some("stop it with `overply stop`, or kill and remove it with `overply rm -f`")
            }
            Self::NotPaused(_) => Some("resume its `overply run` if that is suspended, or add --pause=false"),
            Self::NoSuchVolume(_) => Some("`overply volume ls` lists the volumes"),
            Self::VolumeInUse { .. } => Some("remove that container first, with `overply rm`"),
            Self::NoSpaceToMeasure(_) => Some("choose a smaller --size"),
            _ => None,
        }
    }

    /// The code with which `docker run` reports this kind of failure.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Runtime(error) => error.exit_code(),
            Self::Monitor { code, .. } => *code,
            _ => NOT_STARTED,
        }
    }
}
