//! Finds images in a layout directory or an archive.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::docker::{self, Supplement};
use super::export::Export;
use super::files::Files;
use super::format::{DOCKER_FILE, DocumentBudget, INDEX_FILE, blob_name, check_version};
use crate::error::AtPath;
use crate::{
    BlobReader, BlobSource, Descriptor, Digest, Error, Image, Index, Platform, Reference, Result, annotation,
    limits, media_type, read_document,
};

/// An open layout directory, OCI archive or `docker save` archive.
pub struct Layout {
    /// Where it came from, for messages.
    origin: PathBuf,
    index: Index,
    blobs: Arc<Blobs>,
}

impl Layout {
    pub fn open_directory(path: &Path) -> Result<Self> {
        std::fs::read_dir(path).at(path)?;
        Self::new(Files::Directory(path.to_owned()), path)
    }

    /// A plain tar file is read in place. A compressed one or a pipe is copied to an unnamed file in
    /// `temp_dir`. A directory is taken for an unpacked archive.
    pub fn open_archive(path: &Path, temp_dir: &Path) -> Result<Self> {
        if path.is_dir() {
            return Self::open_directory(path);
        }
        Self::new(Files::from_file(File::open(path).at(path)?, temp_dir).at(path)?, path)
    }

    /// As `open_archive`, from a stream that messages call `origin`.
    pub fn read_archive(input: impl Read, origin: &str, temp_dir: &Path) -> Result<Self> {
        let origin = Path::new(origin);
        Self::new(Files::from_stream(input, temp_dir).at(origin)?, origin)
    }

    fn new(files: Files, origin: &Path) -> Result<Self> {
        let contents = if files.contains(INDEX_FILE) {
            let bytes =
                check_version(&files).and_then(|()| files.read(INDEX_FILE, "index", limits::MANIFEST_BYTES));
            bytes.and_then(|bytes| Ok((Index::parse(&bytes)?, Supplement::default())))
        } else if files.contains(DOCKER_FILE) {
            docker::translate(&files)
        } else {
            let reason = format!("it has neither {INDEX_FILE} nor {DOCKER_FILE}");
            Err(Error::Invalid { what: "image layout", reason })
        };
        let (index, supplement) = contents.at(origin)?;
        Ok(Self { origin: origin.to_owned(), index, blobs: Arc::new(Blobs { files, supplement }) })
    }

    /// The contents of `index.json`.
    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn source(&self) -> Arc<dyn BlobSource> {
        self.blobs.clone()
    }

    /// The image with the given tag, full name or digest. Without one: the only image, or `latest`.
    /// `platform` chooses where there are several; a lone image is returned whatever it is made for.
    pub fn image(&self, wanted: Option<&str>, platform: &Platform) -> Result<Image> {
        self.find(wanted, platform).and_then(|entry| self.load(&entry, platform)).at(&self.origin)
    }

    /// Every image or index, once and in order, with its full names and all platforms that are present.
    /// Artifacts beside them are passed over.
    pub fn exports(&self) -> Result<Vec<Export>> {
        let (mut found, mut positions) = (Vec::<Export>::new(), HashMap::new());
        let mut budget = DocumentBudget::default();
        for entry in self.index.images() {
            let position = *positions.entry(entry.digest).or_insert(found.len());
            if position == found.len() {
                let images = self.load_all(entry, &mut budget).at(&self.origin)?;
                found.push(Export::new(Vec::new(), images));
            }
            found[position].names.extend(full_name(entry));
        }
        found.retain(|export| !export.images.is_empty());
        if found.is_empty() {
            return Err(Error::NoImage { wanted: None, available: Vec::new() }).at(&self.origin);
        }
        Ok(found)
    }

    fn find(&self, wanted: Option<&str>, platform: &Platform) -> Result<Descriptor> {
        if let Some(digest) = wanted.and_then(|text| text.trim_start_matches('@').parse().ok()) {
            return Ok(Descriptor::new("", digest, self.blobs.size(digest)?));
        }
        let called = |name: &str| -> Vec<&Descriptor> {
            let reference = Reference::parse(name).ok();
            let is_match = |entry: &&Descriptor| {
                entry.annotations.get(annotation::REF_NAME).is_some_and(|tag| tag == name)
                    || (reference.is_some() && full_name(entry) == reference)
            };
            self.index.images().filter(is_match).collect()
        };
        let mut candidates = wanted.map_or_else(|| self.index.images().collect(), called);
        if wanted.is_none() && !is_one_image(&candidates) {
            candidates = called("latest");
        }
        match candidates[..] {
            [] => Err(self.no_image(wanted)),
            [first, ..] if candidates.iter().all(|entry| entry.digest == first.digest) => Ok(first.clone()),
            _ if is_one_image(&candidates) => {
                Index::new(candidates.into_iter().cloned().collect()).select(platform).cloned()
            }
            _ => Err(self.no_image(None)),
        }
    }

    fn load(&self, entry: &Descriptor, platform: &Platform) -> Result<Image> {
        match &self.present_images(entry)?[..] {
            [only] => Image::load(self.source(), only, platform),
            _ => Image::load(self.source(), entry, platform),
        }
    }

    fn load_all(&self, entry: &Descriptor, budget: &mut DocumentBudget) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        for child in self.present_images(entry)? {
            match Image::load(self.source(), &child, &Platform::host()) {
                Err(error) if error.is_artifact() => budget.spend(child.size, 0)?,
                Err(error) => return Err(error),
                Ok(image) => {
                    budget.spend_on(image.manifest_bytes())?;
                    budget.spend_on(image.config_bytes())?;
                    images.push(image);
                }
            }
        }
        Ok(images)
    }

    /// Docker saves an image's whole index, but only the platforms that it has pulled.
    fn present_images(&self, entry: &Descriptor) -> Result<Vec<Descriptor>> {
        if !media_type::is_index(&entry.media_type) {
            return Ok(vec![entry.clone()]);
        }
        let index = Index::parse(&read_document(&*self.blobs, entry, "index", limits::MANIFEST_BYTES)?)?;
        Ok(index.images().filter(|child| self.blobs.size(child.digest).is_ok()).cloned().collect())
    }

    fn no_image(&self, wanted: Option<&str>) -> Error {
        Error::NoImage {
            wanted: wanted.map(str::to_owned),
            available: self.index.images().map(label).collect(),
        }
    }
}

/// Whether the entries are one image under several names, or one name's images for several platforms.
fn is_one_image(entries: &[&Descriptor]) -> bool {
    let name = |entry: &Descriptor| (full_name(entry), entry.annotations.get(annotation::REF_NAME).cloned());
    entries.windows(2).all(|pair| {
        pair[0].digest == pair[1].digest
            || (name(pair[0]) == name(pair[1]) && pair[0].platform != pair[1].platform)
    })
}

/// Podman and skopeo put the full name where others put the bare tag.
fn full_name(entry: &Descriptor) -> Option<Reference> {
    let as_tag = entry.annotations.get(annotation::REF_NAME).filter(|name| name.contains([':', '/']));
    entry.annotations.get(annotation::IMAGE_NAME).or(as_tag)?.parse().ok()
}

fn label(entry: &Descriptor) -> String {
    let name = full_name(entry).map(|name| name.familiar());
    name.or_else(|| entry.annotations.get(annotation::REF_NAME).cloned())
        .unwrap_or_else(|| entry.digest.to_string())
}

struct Blobs {
    files: Files,
    supplement: Supplement,
}

impl Blobs {
    fn size(&self, digest: Digest) -> io::Result<u64> {
        match self.supplement.manifests.get(digest) {
            Some(bytes) => Ok(bytes.len() as u64),
            None => Ok(self.files.open(&blob_name(digest))?.len),
        }
    }
}

impl BlobSource for Blobs {
    fn open(&self, descriptor: &Descriptor) -> io::Result<BlobReader> {
        let Supplement { manifests, blob_names } = &self.supplement;
        manifests.open(descriptor).or_else(|_| {
            let name =
                blob_names.get(&descriptor.digest).cloned().unwrap_or_else(|| blob_name(descriptor.digest));
            Ok(Box::new(self.files.open(&name)?) as BlobReader)
        })
    }
}
