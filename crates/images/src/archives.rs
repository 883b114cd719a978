//! Images that come from and go to archives.

use std::collections::{HashMap, HashSet};

use overply_image::{Compression, Digest, Export, Image, Layout, Platform, Reference};
use overply_store::{Edits, ImageRecord, Store, StoreImage};

use crate::images::point;
use crate::names::parse_repository;
use crate::{Error, Images, Result};

/// A lease is a lock for each object, and each lock of a file makes the kernel's next one slower.
const LEASED_AT_ONCE: usize = 256;

impl Images<'_> {
    /// Adds a layout's images, or only those for `platform`, unpacked and under their names, and gives
    /// them. No name changes unless every layer is sound.
    pub fn load(&self, layout: &Layout, platform: Option<&Platform>) -> Result<Vec<Export>> {
        let mut exports = layout.exports()?;
        if let Some(platform) = platform {
            for export in &mut exports {
                export.images = Vec::from_iter(export.image_for(platform).cloned());
            }
            exports.retain(|export| !export.images.is_empty());
            if exports.is_empty() {
                return Err(Error::NotInArchive(platform.to_string()));
            }
        }
        let images: Vec<&Image> = exports.iter().flat_map(|export| &export.images).collect();
        // Of very many, most are stored without their names first.
        let (early, last) = images.split_at(images.len().saturating_sub(LEASED_AT_ONCE));
        for group in early.chunks(LEASED_AT_ONCE) {
            let (store, mut edits) = (self.store.fork()?, Edits::default());
            group.iter().try_for_each(|image| import(&store, image, &mut edits))?;
            store.records().apply_later(edits);
            store.close()?;
        }
        let mut edits = Edits::default();
        last.iter().try_for_each(|image| import(self.store, image, &mut edits))?;
        // The long sync comes before the lock on names.
        self.store.flush()?;
        let naming = self.lock_names()?;
        for image in early {
            // A prune may have taken it.
            if self.store.records().peek::<ImageRecord>(&image.id().to_string())?.is_none() {
                import(self.store, image, &mut edits)?;
            }
        }
        for export in &exports {
            point(&export.names, export.images.iter().map(Image::id).collect(), &mut edits)?;
        }
        self.publish(edits, &naming)?;
        Ok(exports)
    }

    /// What an archive of these names and IDs holds. A name without a tag stands for all its tags.
    pub fn save(
        &self,
        texts: &[String],
        platform: Option<&Platform>,
        compression: Compression,
    ) -> Result<Vec<Export>> {
        let mut wanted = Vec::new();
        for text in texts {
            match parse_repository(text).ok().map(|repository| self.tags_of(&repository)).transpose()? {
                Some(tags) if !tags.is_empty() => wanted.extend(tags.iter().map(Reference::familiar)),
                _ => wanted.push(text.clone()),
            }
        }
        let mut found: Vec<(Vec<StoreImage>, Vec<Reference>)> = Vec::new();
        let (mut positions, mut named) = (HashMap::<Vec<Digest>, usize>::new(), HashSet::new());
        for text in wanted {
            let images = self.find_some(&text, platform)?;
            let position =
                *positions.entry(images.iter().map(StoreImage::id).collect()).or_insert(found.len());
            if position == found.len() {
                found.push((images, Vec::new()));
            }
            let name = self.identify(&text)?.0;
            found[position]
                .1
                .extend(name.filter(|name| name.digest().is_none() && named.insert(name.clone())));
        }
        found.iter().map(|(images, names)| self.export(images, names, compression)).collect()
    }

    /// The images with a blob for every layer. Layers that were built here get `compression`.
    pub fn export(
        &self,
        images: &[StoreImage],
        names: &[Reference],
        compression: Compression,
    ) -> Result<Export> {
        let images = images.iter().map(|image| self.store.images().encode(image, compression));
        Ok(Export::new(names.to_vec(), images.collect::<overply_store::Result<_>>()?))
    }
}

fn import(store: &Store, image: &Image, edits: &mut Edits) -> Result<()> {
    Ok(store.images().put(&store.images().import(image)?, edits)?)
}
