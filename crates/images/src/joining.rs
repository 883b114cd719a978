//! Images that stay in registries: looking at them, and joining them under one index.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use overply_image::{
    Annotation, AnnotationPlace, BlobSource, Descriptor, Digest, Document, Image, ImageConfig, Index,
    Manifest, Platform, Reference, annotation, limits, media_type, read_document,
};
use overply_registry::{Client, Fetched};
use serde_json::Value;

use crate::{Error, Result};

/// The manifest or the index that a registry has under a name.
pub struct Published {
    pub name: Reference,
    pub bytes: Vec<u8>,
    pub document: Document,
    source: Arc<dyn BlobSource>,
}

impl Published {
    pub fn fetch(client: &Client, name: &Reference) -> Result<Self> {
        let Fetched { bytes, source } = client.fetch(name)?;
        Ok(Self { name: name.clone(), document: Document::parse(&bytes)?, bytes, source })
    }

    pub fn descriptor(&self) -> Descriptor {
        Descriptor::of(self.document.media_type(), &self.bytes)
    }

    /// What an index lists, or else the manifest itself with its platform.
    pub fn entries(&self) -> Result<Vec<Descriptor>> {
        match &self.document {
            Document::Index(index) => Ok(index.manifests.clone()),
            Document::Manifest(_) => {
                let image = Image::resolve(self.source.clone(), self.bytes.clone(), &Platform::host())?;
                Ok(vec![image.descriptor()])
            }
        }
    }

    /// The configuration of each image, by platform.
    pub fn configs(&self) -> Result<BTreeMap<String, ImageConfig>> {
        let config = |entry: &Descriptor| {
            let image = Image::load(self.source.clone(), entry, &Platform::host())?;
            Ok((image.platform().to_string(), image.config().clone()))
        };
        Index::new(self.entries()?).images().map(config).collect()
    }

    /// The predicate of each image's SLSA statement, by platform.
    pub fn provenance(&self) -> Result<BTreeMap<String, Value>> {
        let (entries, mut found) = (self.entries()?, BTreeMap::new());
        let is_slsa = |layer: &&Descriptor| {
            let kind = layer.annotations.get(annotation::PREDICATE_TYPE);
            kind.is_some_and(|kind| kind.starts_with("https://slsa.dev/provenance/"))
        };
        for entry in &entries {
            let Some(platform) = subject_of(entry, &entries).and_then(|image| image.platform.as_ref()) else {
                continue;
            };
            for layer in Manifest::parse(&self.read(entry)?)?.layers.iter().filter(is_slsa) {
                let bytes = read_document(&*self.source, layer, "attestation", limits::CONFIG_BYTES)?;
                let invalid = |error: serde_json::Error| overply_image::Error::Invalid {
                    what: "attestation",
                    reason: error.to_string(),
                };
                let statement: Value = serde_json::from_slice(&bytes).map_err(invalid)?;
                found.insert(platform.to_string(), statement["predicate"].clone());
            }
        }
        Ok(found)
    }

    fn read(&self, entry: &Descriptor) -> Result<Vec<u8>> {
        Ok(read_document(&*self.source, entry, "manifest", limits::MANIFEST_BYTES)?)
    }

    /// Copies the document `entry`, after all that it points to, into the repository of `target`.
    fn copy(&self, client: &Client, entry: &Descriptor, target: &Reference, depth: u64) -> Result<()> {
        const MAX_DEPTH: u64 = 8;
        if depth > MAX_DEPTH {
            return Err(Error::CannotJoin(format!(
                "the indexes of {} nest more than {MAX_DEPTH} deep",
                self.name
            )));
        }
        let bytes = self.read(entry)?;
        match Document::parse(&bytes)? {
            Document::Index(index) => {
                index.manifests.iter().try_for_each(|entry| self.copy(client, entry, target, depth + 1))?
            }
            Document::Manifest(manifest) => {
                // A layer with URLs is fetched from those, and a registry need not have it.
                let layers = manifest.layers.into_iter().filter(|layer| layer.urls.is_empty());
                let blobs = Vec::from_iter(layers.chain([manifest.config]));
                client.note_origin(&self.name, &blobs);
                client.push_blobs(target, &Vec::from_iter(blobs.iter().map(|blob| (blob, &*self.source))))?;
            }
        }
        client.push_document(&target.with_digest(entry.digest), &bytes)?;
        Ok(())
    }
}

/// The image that `entry` is an attestation of.
fn subject_of<'a>(entry: &Descriptor, entries: &'a [Descriptor]) -> Option<&'a Descriptor> {
    let digest: Digest = entry.annotations.get(annotation::REFERENCE_DIGEST)?.parse().ok()?;
    entries.iter().find(|image| image.digest == digest)
}

pub struct Joining {
    pub annotations: Vec<Annotation>,
    /// Leave out the others, if there are any here.
    pub platforms: Vec<Platform>,
    /// Whether a lone manifest gets an index too.
    pub prefers_index: bool,
}

/// A document that has not been pushed yet.
pub struct Joined<'a> {
    pub bytes: Vec<u8>,
    /// What it needs, each with where that is.
    parts: Vec<(Descriptor, &'a Published)>,
}

impl Joining {
    /// A lone index that nothing is asked of keeps its bytes, and so its digest.
    pub fn join<'a>(&self, sources: &'a [Published]) -> Result<Joined<'a>> {
        if let [source] = sources
            && self.annotations.is_empty()
            && self.platforms.is_empty()
            && (!self.prefers_index || matches!(source.document, Document::Index(_)))
        {
            return Ok(Joined { bytes: source.bytes.clone(), parts: vec![(source.descriptor(), source)] });
        }
        let (mut parts, mut seen) = (Vec::new(), HashSet::new());
        for source in sources {
            let entries = source.entries()?;
            let wanted =
                entries.iter().filter(|entry| self.wants(subject_of(entry, &entries).unwrap_or(entry)));
            parts.extend(
                wanted.filter(|entry| seen.insert(entry.digest)).map(|entry| (entry.clone(), source)),
            );
        }
        if parts.is_empty() {
            return Err(Error::CannotJoin("no source has an image for those platforms".into()));
        }
        let mut index = Index::joining(parts.iter().map(|(entry, _)| entry.clone()).collect());
        self.annotate(&mut index)?;
        Ok(Joined { bytes: index.to_bytes(), parts })
    }

    fn wants(&self, entry: &Descriptor) -> bool {
        let has = |wanted: &Platform| {
            entry.platform.as_ref().is_some_and(|own| own.normalized() == wanted.normalized())
        };
        self.platforms.is_empty() || self.platforms.iter().any(has)
    }

    fn annotate(&self, index: &mut Index) -> Result<()> {
        use AnnotationPlace::{Index, ManifestDescriptor};
        if self.annotations.iter().any(|own| !matches!(own.place, Index | ManifestDescriptor)) {
            return Err(Error::CannotJoin(
                "an annotation must start with index: or manifest-descriptor:".into(),
            ));
        }
        if !self.annotations.is_empty() {
            // Docker's list has no annotations.
            index.media_type = media_type::OCI_INDEX.into();
        }
        index.annotations = Annotation::select(&self.annotations, Index, None);
        for entry in &mut index.manifests {
            let platform = entry.platform.clone().unwrap_or_else(Platform::unknown);
            entry.annotations.extend(Annotation::select(
                &self.annotations,
                ManifestDescriptor,
                Some(&platform),
            ));
        }
        Ok(())
    }
}

impl Joined<'_> {
    /// No name moves before every repository has all that the document needs.
    pub fn push(&self, client: &Client, names: &[Reference]) -> Result<Descriptor> {
        let mut repositories = HashSet::new();
        for name in names.iter().filter(|name| repositories.insert(name.name())) {
            for (entry, source) in self.parts.iter().filter(|(_, source)| source.name.name() != name.name()) {
                source.copy(client, entry, name, 0)?;
            }
        }
        names.iter().try_for_each(|name| client.push_document(name, &self.bytes).map(drop))?;
        Ok(Descriptor::of(Document::parse(&self.bytes)?.media_type(), &self.bytes))
    }
}
