//! What goes into a layout or an archive.

use std::sync::Arc;

use crate::{BlobSource, Descriptor, Image, Index, MemoryBlobs, Platform, Reference, annotation};

/// One image, or one index of several platforms' images, under any number of names.
#[derive(Clone, Debug)]
pub struct Export {
    pub names: Vec<Reference>,
    pub images: Vec<Image>,
}

impl Export {
    /// The index that joins the images, unless there is just one.
    pub fn index(&self) -> Option<Index> {
        (self.images.len() != 1).then(|| Index::joining(self.images.iter().map(Image::descriptor).collect()))
    }

    /// The first of the images that suit `platform` best.
    pub fn image_for(&self, platform: &Platform) -> Option<&Image> {
        let suitable = self.images.iter().filter(|image| platform.matches(&image.platform()));
        suitable.min_by_key(|image| platform.distance(&image.platform()))
    }

    /// What the names point to: the manifest or the index.
    pub fn descriptor(&self) -> Descriptor {
        match self.index() {
            Some(index) => Descriptor::of(&index.media_type, &index.to_bytes()),
            None => self.images[0].descriptor(),
        }
    }

    /// Every blob with its source, each after those that it points to.
    pub(super) fn blobs(&self) -> Vec<(Descriptor, Arc<dyn BlobSource>)> {
        let document = |media_type: &str, bytes: &[u8]| -> (_, Arc<dyn BlobSource>) {
            let mut source = MemoryBlobs::default();
            (source.insert(media_type, bytes), Arc::new(source))
        };
        let mut blobs = Vec::new();
        for image in &self.images {
            blobs.extend(image.layers().iter().map(|layer| (layer.clone(), Arc::clone(image.source()))));
            blobs.push(document(&image.manifest().config.media_type, image.config_bytes()));
            blobs.push(document(&image.manifest().media_type, image.manifest_bytes()));
        }
        blobs.extend(self.index().map(|index| document(&index.media_type, &index.to_bytes())));
        blobs
    }

    pub(super) fn entries(&self) -> Vec<Descriptor> {
        named(&self.descriptor(), &self.names)
    }
}

/// The entries of `index.json` for `target`: one per name, or a single nameless one.
pub(super) fn named(target: &Descriptor, names: &[Reference]) -> Vec<Descriptor> {
    let entry = |name: &Reference| {
        let mut entry = target.clone();
        entry.annotations.insert(annotation::IMAGE_NAME.into(), name.to_string());
        entry.annotations.extend(name.tag().map(|tag| (annotation::REF_NAME.into(), tag.into())));
        entry
    };
    if names.is_empty() { vec![target.clone()] } else { names.iter().map(entry).collect() }
}
