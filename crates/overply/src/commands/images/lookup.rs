//! From what a user typed to images in the store.

use overply_image::{Platform, Reference};
use overply_store::{Store, StoreImage};

use crate::failure::Failure;

pub fn no_such_image(text: &str) -> Failure {
    Failure::new(format!("no such image: {text}")).hint("`overply images` lists what the store holds")
}

/// The images that a name or an ID stands for, one per platform and at least one.
pub fn find_all(store: &Store, text: &str) -> Result<Vec<StoreImage>, Failure> {
    let images = store.images().find(text)?;
    if images.is_empty() {
        Reference::parse(text)?;
        return Err(no_such_image(text));
    }
    Ok(images)
}

/// The image for `platform`. Without one: the host's, or else the first.
pub fn find_one(store: &Store, text: &str, platform: Option<&Platform>) -> Result<StoreImage, Failure> {
    let mut images = find_all(store, text)?;
    match StoreImage::select(images.clone(), platform.unwrap_or(&Platform::host())) {
        Some(image) => Ok(image),
        None => match platform {
            None => Ok(images.swap_remove(0)),
            Some(platform) => {
                let stored: Vec<_> = images.iter().map(|image| image.config.platform().to_string()).collect();
                Err(Failure::new(format!("{text} is stored for {}, not for {platform}", stored.join(", "))))
            }
        },
    }
}

/// The image for `platform`, or without one those of all platforms.
pub fn find_some(store: &Store, text: &str, platform: Option<&Platform>) -> Result<Vec<StoreImage>, Failure> {
    match platform {
        Some(_) => Ok(vec![find_one(store, text, platform)?]),
        None => find_all(store, text),
    }
}

/// The name that `text` is, unless it was taken for an ID.
pub fn as_stored_name(store: &Store, text: &str) -> Result<Option<Reference>, Failure> {
    let Ok(name) = Reference::parse(text) else { return Ok(None) };
    Ok((!store.images().named(&name)?.is_empty()).then_some(name))
}

/// The repository that `text` is, if it has neither a tag nor a digest.
pub fn as_repository(text: &str) -> Option<Reference> {
    let last = text.rsplit('/').next()?;
    Reference::parse(text).ok().filter(|_| !last.contains([':', '@']))
}

/// The argument of `--all-tags`.
pub fn whole_repository(text: &str) -> Result<Reference, Failure> {
    as_repository(text)
        .ok_or_else(|| Failure::new(format!("--all-tags takes a name without a tag, not {text}")))
}

/// Every stored tag of `repository`, in order.
pub fn tags_of(store: &Store, repository: &Reference) -> Result<Vec<Reference>, Failure> {
    let names = store.images().list()?.into_iter().flat_map(|image| image.names);
    let mut tags: Vec<_> =
        names.filter(|name| name.digest().is_none() && name.name() == repository.name()).collect();
    tags.sort();
    tags.dedup();
    Ok(tags)
}
