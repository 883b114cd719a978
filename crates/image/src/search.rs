//! Walks indexes, which may nest, to the image for a platform.

use std::sync::Arc;

use crate::image::check_types;
use crate::{
    BlobSource, Descriptor, Document, Error, Image, Index, Platform, Result, limits, media_type,
    read_document,
};

impl Image {
    /// Reads the image at `descriptor`. Where that is an index, `platform` chooses from it.
    pub fn load(source: Arc<dyn BlobSource>, descriptor: &Descriptor, platform: &Platform) -> Result<Self> {
        let mut search = Search::new(source, platform);
        let found = search.follow(descriptor)?;
        search.conclude(found)
    }

    /// As `load`, starting from the bytes of a manifest or an index.
    pub fn resolve(source: Arc<dyn BlobSource>, bytes: Vec<u8>, platform: &Platform) -> Result<Self> {
        let mut search = Search::new(source, platform);
        let found = search.enter(Document::parse(&bytes)?, bytes)?;
        search.conclude(found)
    }
}

struct Search<'a> {
    source: Arc<dyn BlobSource>,
    platform: &'a Platform,
    documents: u64,
    /// The platforms that were passed over.
    seen: Vec<String>,
    /// The first image whose entry states no platform. It is taken where none suits.
    fallback: Option<Image>,
}

impl<'a> Search<'a> {
    fn new(source: Arc<dyn BlobSource>, platform: &'a Platform) -> Self {
        Self { source, platform, documents: 0, seen: Vec::new(), fallback: None }
    }

    fn conclude(self, found: Option<Image>) -> Result<Image> {
        let wanted = self.platform.to_string();
        found.or(self.fallback).ok_or(Error::NoPlatform { wanted, available: self.seen })
    }

    fn follow(&mut self, entry: &Descriptor) -> Result<Option<Image>> {
        self.documents += 1;
        limits::check("the search for an image", self.documents, limits::INDEX_DOCUMENTS, "manifests")?;
        let bytes = read_document(&*self.source, entry, "manifest", limits::MANIFEST_BYTES)?;
        let document = Document::parse(&bytes)?;
        let (stated, actual) = (entry.media_type.as_str(), document.media_type());
        if media_type::DOCUMENTS.contains(&stated)
            && media_type::is_index(stated) != media_type::is_index(actual)
        {
            let reason = format!("{} is listed as {stated}, but is {actual}", entry.digest);
            return Err(Error::Invalid { what: "index", reason });
        }
        self.enter(document, bytes)
    }

    fn enter(&mut self, document: Document, bytes: Vec<u8>) -> Result<Option<Image>> {
        match document {
            Document::Index(index) => self.choose(&index),
            Document::Manifest(manifest) => {
                check_types(&manifest)?;
                let config = read_document(
                    &*self.source,
                    &manifest.config,
                    "image configuration",
                    limits::CONFIG_BYTES,
                )?;
                Image::from_bytes(bytes, config, Arc::clone(&self.source)).map(Some)
            }
        }
    }

    fn choose(&mut self, index: &Index) -> Result<Option<Image>> {
        self.seen.extend(index.platforms());
        let candidates = index.ranked(self.platform);
        for entry in &candidates {
            match self.follow(entry) {
                Ok(Some(image)) if entry.platform.is_some() || self.platform.matches(&image.platform()) => {
                    return Ok(Some(image));
                }
                Ok(other) => self.fallback = self.fallback.take().or(other),
                // An artifact, which only its manifest gives away.
                Err(error) if error.is_artifact() && entry.platform.is_none() && candidates.len() > 1 => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
