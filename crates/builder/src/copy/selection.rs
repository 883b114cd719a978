//! The files that a step takes from elsewhere, and their digest.

use std::cell::OnceCell;

use overply_dockerfile::Chmod;
use overply_image::Digest;

use super::digest::{digest, known_digest};
use super::select::Item;
use crate::Result;
use crate::reader::Reader;

/// Each file has one hash, which is fixed by whatever reads it first. So the digest names the bytes that
/// are written, whether it is asked for before they are or after.
pub(crate) struct Selection<'a> {
    pub items: Vec<Item>,
    pub reader: Reader<'a>,
    chmod: Option<Chmod>,
    digest: OnceCell<Digest>,
}

impl<'a> Selection<'a> {
    pub fn new(items: Vec<Item>, chmod: Option<Chmod>, reader: Reader<'a>) -> Self {
        Self { items, reader, chmod, digest: OnceCell::new() }
    }

    /// Reads the files that nothing has read yet.
    pub fn digest(&self) -> Result<Digest> {
        let digest = self
            .digest
            .get()
            .map_or_else(|| digest(&self.items, self.chmod.as_ref(), &self.reader), |known| Ok(*known))?;
        Ok(*self.digest.get_or_init(|| digest))
    }

    /// `None` if that would mean reading a file.
    pub fn known_digest(&self) -> Result<Option<Digest>> {
        Ok(known_digest(&self.items, self.chmod.as_ref(), &self.reader)?
            .map(|digest| *self.digest.get_or_init(|| digest)))
    }
}
