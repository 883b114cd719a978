//! Images that come from a registry.

use overply_image::{Digest, Platform, Reference};
use overply_registry::{Client, Resolved};
use overply_store::{Purpose, Snapshot, StoreImage};

use crate::names::parse_repository;
use crate::{Error, Images, Result};

/// An image that a registry has under some name. Its layers have not been fetched.
pub struct Remote {
    pub image: StoreImage,
    name: Reference,
    /// Of the index, if the registry has one, or else of the manifest.
    pub digest: Digest,
}

pub struct Pulled {
    pub image: StoreImage,
    /// Of the index, if the registry has one, or else of the manifest.
    pub digest: Digest,
    /// Whether the name stood for another image before, or for none.
    pub is_new: bool,
    /// Says so if no platform was asked for, and the image is not for the host's.
    pub mismatch: Option<Error>,
}

/// The name that `text` is, or with `all_tags` every tag that the registry has of that repository.
pub fn names_to_pull(client: &Client, text: &str, all_tags: bool) -> Result<Vec<Reference>> {
    Ok(if all_tags { client.tags(&parse_repository(text)?)? } else { vec![Reference::parse(text)?] })
}

impl Images<'_> {
    /// Leaves the image in the store, unpacked, under its name and its digest.
    pub fn pull(&self, client: &Client, name: &Reference, platform: Option<&Platform>) -> Result<Pulled> {
        let wanted = platform.cloned().unwrap_or_else(Platform::host);
        let Resolved { image, digest } = self.remembering(client).resolve(name, &wanted)?;
        let made_for = image.platform();
        let mut mismatch = (!wanted.matches(&made_for)).then(|| Error::NotMadeFor {
            name: name.familiar(),
            made_for: made_for.to_string(),
            wanted: wanted.to_string(),
        });
        if let Some(error) = mismatch.take_if(|_| platform.is_some()) {
            return Err(error);
        }
        let image = self.store.images().import(&image)?;
        // The long sync comes before the lock on names.
        self.store.flush()?;
        let is_new = self.name_pulled(&image, name, digest)?;
        self.store.flush()?;
        Ok(Pulled { image, digest, is_new, mismatch })
    }

    /// Finds a build's base, whose layers may never be needed. If the store has it, the name moves at once.
    pub fn resolve(&self, client: &Client, name: &Reference, platform: &Platform) -> Result<Remote> {
        let Resolved { image, digest } = self.remembering(client).resolve(name, platform)?;
        if let Some(known) = self.store.images().get(image.id())? {
            self.name_pulled(&known, name, digest)?;
        }
        Ok(Remote { image: StoreImage::from(&image), name: name.clone(), digest })
    }

    /// The image's filesystem. The image stays in the store, as after a pull.
    pub fn fetch(&self, remote: &Remote, purpose: Purpose) -> Result<Snapshot> {
        let snapshot = self.store.images().for_purpose(purpose).snapshot(&remote.image)?;
        remote.image.layers.iter().try_for_each(|layer| self.store.layers().fetch(layer))?;
        let image = StoreImage { snapshot: snapshot.id(), ..remote.image.clone() };
        self.name_pulled(&image, &remote.name, remote.digest)?;
        Ok(snapshot)
    }

    /// Names an image by `name`, and by the `digest` that the name had in its registry. The platforms
    /// of one index gather under both. Gives whether the name is new to the image.
    fn name_pulled(&self, image: &StoreImage, name: &Reference, digest: Digest) -> Result<bool> {
        let naming = self.lock_names()?;
        let is_new = !self.ids_of(name)?.contains(&image.id());
        let pinned = name.with_digest(digest);
        let mut images = self.open(|| self.ids_of(&pinned))?;
        images.retain(|known| known.config.platform() != image.config.platform());
        images.push(image.clone());
        images.sort_by_cached_key(|image| image.config.platform().to_string());
        self.store.records().apply_later(self.edits_to_add(&images, &[name.clone(), pinned])?);
        self.store.records().publish_then_release(naming);
        Ok(is_new)
    }
}
