//! What can go wrong with images and their names.

pub type Result<T> = std::result::Result<T, Error>;

/// Names are as the user wrote them.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] overply_store::StoreError),
    #[error(transparent)]
    Image(#[from] overply_image::Error),
    #[error(transparent)]
    Registry(#[from] overply_registry::Error),
    #[error("no such image: {0}")]
    NoSuchImage(String),
    #[error("no such image: {0}")]
    NothingToPush(String),
    #[error("{0:?} is the start of more than one image ID")]
    Ambiguous(String),
    #[error("{name} is stored for {stored}, not for {wanted}")]
    NotStoredFor { name: String, stored: String, wanted: String },
    #[error("{name} is made for {made_for}, not for {wanted}")]
    NotMadeFor { name: String, made_for: String, wanted: String },
    #[error("the archive holds no image for {0}")]
    NotInArchive(String),
    #[error("cannot tag as {0}: a tag has no digest")]
    TagWithDigest(String),
    #[error("cannot push {0}: only a tag can be pushed")]
    PushOfDigest(String),
    #[error("--all-tags takes a name without a tag, not {0}")]
    NotARepository(String),
    #[error("cannot remove {name}: the container {container} uses it")]
    InUse { name: String, container: String },
    #[error("cannot remove {name}: it has several names: {tags}")]
    SeveralNames { name: String, tags: String },
    #[error("cannot join the images: {0}")]
    CannotJoin(String),
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::Store(error) => error.hint().map(str::to_owned),
            Self::Registry(error) => error.hint(),
            Self::NoSuchImage(_) => Some("`overply images` lists what the store holds".into()),
            Self::NothingToPush(name) => {
                Some(format!("name an image so first, with `overply tag IMAGE {name}`"))
            }
            Self::InUse { container, .. } => {
                Some(format!("remove that first, with `overply rm {container}`"))
            }
            Self::SeveralNames { .. } => Some("remove them one by one, or all with --force".into()),
            _ => None,
        }
    }
}
