//! From what a user typed to images in the store, and listing them.

use std::collections::HashMap;

use overply_image::{Digest, ImageConfig, Platform, Reference};
use overply_store::{ImageRecord, Layer, StoreImage};

use crate::names::{Tag, tag_key};
use crate::{Error, Images, Result};

/// Docker's shortest prefix is one digit, which would take many a name for an ID.
const MIN_ID_DIGITS: usize = 4;

pub struct Listed {
    pub id: Digest,
    pub config: ImageConfig,
    /// Of its layers.
    pub size: u64,
    pub names: Vec<Reference>,
}

impl Images<'_> {
    /// The images that a name, an ID or the start of one stands for: one per platform, or none.
    pub fn find(&self, text: &str) -> Result<Vec<StoreImage>> {
        self.open(|| Ok(self.identify(text)?.1))
    }

    /// The image for `platform`, or without one those of all platforms. There is at least one.
    pub fn find_some(&self, text: &str, platform: Option<&Platform>) -> Result<Vec<StoreImage>> {
        let images = self.find(text)?;
        if images.is_empty() {
            return Err(no_such_image(text));
        }
        let Some(wanted) = platform else { return Ok(images) };
        let stored =
            Vec::from_iter(images.iter().map(|image| image.config.platform().to_string())).join(", ");
        let missing = || Error::NotStoredFor { name: text.into(), stored, wanted: wanted.to_string() };
        Ok(vec![StoreImage::select(images, wanted).ok_or_else(missing)?])
    }

    /// The image for `platform`. Without one: the host's, or else the first.
    pub fn find_one(&self, text: &str, platform: Option<&Platform>) -> Result<StoreImage> {
        let mut images = self.find_some(text, platform)?;
        Ok(StoreImage::select(images.clone(), &Platform::host()).unwrap_or_else(|| images.swap_remove(0)))
    }

    /// The image of this name that suits `platform` best.
    pub fn named_for(&self, name: &Reference, platform: &Platform) -> Result<Option<StoreImage>> {
        Ok(StoreImage::select(self.open(|| self.ids_of(name))?, platform))
    }

    /// Whether an image of this repository came from a registry or went to one.
    pub fn is_in_a_registry(&self, name: &Reference) -> Result<bool> {
        Ok(!self.store.records().keys::<Tag>(&format!("{}@", name.name()))?.is_empty())
    }

    /// Every image, the most recently stored first. None is leased: each lock of a file makes the
    /// kernel's next one slower.
    pub fn list(&self) -> Result<Vec<Listed>> {
        // Before the names, so that an image that arrives meanwhile is not seen without them.
        let records = self.store.records().list::<ImageRecord>()?;
        let (mut names, mut listed) = (self.names()?, Vec::new());
        for (key, ImageRecord { id, layers, .. }) in records {
            let config = match self.store.blobs().read(id) {
                Err(_) if self.store.records().peek::<ImageRecord>(&key)?.is_none() => continue,
                bytes => ImageConfig::parse(&bytes?)?,
            };
            let size = layers.iter().map(Layer::size).sum();
            listed.push(Listed { id, config, size, names: names.remove(&id).unwrap_or_default() });
        }
        Ok(listed)
    }

    /// The names of each image that has any, in order.
    pub fn names(&self) -> Result<HashMap<Digest, Vec<Reference>>> {
        let mut names: HashMap<Digest, Vec<Reference>> = HashMap::new();
        for (key, tag) in self.store.records().list::<Tag>()? {
            let name = Reference::parse(&key)?;
            tag.images.into_iter().for_each(|id| names.entry(id).or_default().push(name.clone()));
        }
        names.values_mut().for_each(|names| names.sort());
        Ok(names)
    }

    /// The name that `text` is, unless it is taken for an ID, and the images that it stands for.
    pub(crate) fn identify(&self, text: &str) -> Result<(Option<Reference>, Vec<Digest>)> {
        if let Ok(name) = Reference::parse(text)
            && let ids @ [_, ..] = &self.ids_of(&name)?[..]
        {
            return Ok((Some(name), ids.to_vec()));
        }
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        if digits.len() < MIN_ID_DIGITS {
            return Ok((None, Vec::new()));
        }
        match &self.store.records().keys::<ImageRecord>(&format!("sha256:{digits}"))?[..] {
            [] => Ok((None, Vec::new())),
            [id] => Ok((None, vec![id.parse().map_err(overply_image::Error::from)?])),
            _ => Err(Error::Ambiguous(text.to_owned())),
        }
    }

    pub(crate) fn ids_of(&self, name: &Reference) -> Result<Vec<Digest>> {
        Ok(self.store.records().peek::<Tag>(&tag_key(name))?.map(|tag| tag.images).unwrap_or_default())
    }

    /// Every stored tag of `repository`, in order.
    pub(crate) fn tags_of(&self, repository: &Reference) -> Result<Vec<Reference>> {
        let keys = self.store.records().keys::<Tag>(&format!("{}:", repository.name()))?;
        Ok(keys.iter().map(|key| Reference::parse(key)).collect::<overply_image::Result<_>>()?)
    }

    /// Looks again if an image is gone, because its name may have moved meanwhile.
    pub(crate) fn open(&self, look: impl Fn() -> Result<Vec<Digest>>) -> Result<Vec<StoreImage>> {
        loop {
            let ids = look()?;
            let found = ids.iter().filter_map(|id| self.store.images().get(*id).transpose());
            let images = found.collect::<overply_store::Result<Vec<_>>>()?;
            if images.len() == ids.len() || look()? == ids {
                return Ok(images);
            }
        }
    }
}

/// If `text` is not even a name, that is the fault to report.
pub(crate) fn no_such_image(text: &str) -> Error {
    Reference::parse(text).map_or_else(Error::from, |_| Error::NoSuchImage(text.into()))
}
