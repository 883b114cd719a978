//! Adding images to the store, and pointing names at them.

use overply_image::{Digest, Reference};
use overply_store::{Edits, NamedLock, Store, StoreImage};

use crate::Result;
use crate::names::{Tag, tag_key};

#[derive(Clone, Copy)]
pub struct Images<'a> {
    pub(crate) store: &'a Store,
}

impl<'a> Images<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store }
    }

    /// Adds images for one or more platforms, with the blobs that the store lacks, and points `names` at them.
    pub fn add(&self, images: &[StoreImage], names: &[Reference]) -> Result<()> {
        let edits = self.edits_to_add(images, names)?;
        self.publish(edits, &self.lock_names()?)
    }

    /// For images that went elsewhere under `names`: those of the names that the store knows move to them,
    /// so that the next `FROM` does not find an older image. If it knows none, nothing is added.
    pub fn supersede(&self, images: &[StoreImage], names: &[Reference]) -> Result<()> {
        let mut known = Vec::new();
        for name in names {
            known.extend(self.store.records().peek::<Tag>(&tag_key(name))?.map(|_| name.clone()));
        }
        if known.is_empty() { Ok(()) } else { self.add(images, &known) }
    }

    pub(crate) fn edits_to_add(&self, images: &[StoreImage], names: &[Reference]) -> Result<Edits> {
        let mut edits = Edits::default();
        images.iter().try_for_each(|image| self.store.images().put(image, &mut edits))?;
        point(names, images.iter().map(StoreImage::id).collect(), &mut edits)?;
        Ok(edits)
    }

    pub(crate) fn lock_names(&self) -> Result<NamedLock> {
        Ok(self.store.lock("image names")?)
    }

    pub(crate) fn publish(&self, edits: Edits, _naming: &NamedLock) -> Result<()> {
        self.store.records().apply_later(edits);
        Ok(self.store.flush()?)
    }
}

/// Has `edits` make each of `names` stand for `images`, and for nothing else.
pub(crate) fn point(names: &[Reference], images: Vec<Digest>, edits: &mut Edits) -> Result<()> {
    let tag = Tag { images };
    Ok(names.iter().try_for_each(|name| edits.put(&tag_key(name), &tag))?)
}
