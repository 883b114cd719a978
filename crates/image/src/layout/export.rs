//! What goes into a layout or an archive.

use std::sync::Arc;

use crate::{
    Annotation, AnnotationPlace, Attestation, BlobSource, Descriptor, Image, Index, Manifest, MemoryBlobs,
    Platform, Reference, Result, annotation,
};

/// One image, or one index of several platforms' images, under any number of names.
#[derive(Clone, Debug)]
pub struct Export {
    pub names: Vec<Reference>,
    pub images: Vec<Image>,
    /// Set by [`Export::annotated`], which writes those of the manifests.
    pub annotations: Vec<Annotation>,
    pub attestations: Vec<Attestation>,
    /// Whether a lone image gets an index too.
    pub prefers_index: bool,
}

impl Export {
    pub fn new(names: Vec<Reference>, images: Vec<Image>) -> Self {
        Self { names, images, annotations: Vec::new(), attestations: Vec::new(), prefers_index: false }
    }

    /// An image whose manifest gets one has another digest afterwards.
    pub fn annotated(mut self, annotations: &[Annotation]) -> Result<Self> {
        for image in &mut self.images {
            let annotations =
                Annotation::select(annotations, AnnotationPlace::Manifest, Some(&image.platform()));
            if !annotations.is_empty() {
                let manifest = Manifest { annotations, ..image.manifest().clone() };
                *image = Image::from_bytes(
                    manifest.to_bytes(),
                    image.config_bytes().into(),
                    image.source().clone(),
                )?;
            }
        }
        Ok(Self { annotations: annotations.to_vec(), ..self })
    }

    /// The index that joins the images, unless there is just one and nothing else to list.
    pub fn index(&self) -> Option<Index> {
        let needs_index =
            !self.attestations.is_empty() || self.annotations.iter().any(Annotation::needs_index);
        (needs_index || self.prefers_index || self.images.len() != 1).then(|| {
            let attestations = self.attestations.iter().map(|attestation| attestation.entry.clone());
            let entries = self.images.iter().map(|image| self.entry(image)).chain(attestations);
            let annotations = Annotation::select(&self.annotations, AnnotationPlace::Index, None);
            Index { annotations, ..Index::joining(entries.collect()) }
        })
    }

    fn entry(&self, image: &Image) -> Descriptor {
        let place = AnnotationPlace::ManifestDescriptor;
        let annotations = Annotation::select(&self.annotations, place, Some(&image.platform()));
        Descriptor { annotations, ..image.descriptor() }
    }

    /// The first of the images that suit `platform` best.
    pub fn image_for(&self, platform: &Platform) -> Option<&Image> {
        let suitable = self.images.iter().filter(|image| platform.matches(&image.platform()));
        suitable.min_by_key(|image| platform.distance(&image.platform()))
    }

    /// What the names point to: the manifest or the index.
    pub fn descriptor(&self) -> Descriptor {
        let Some(index) = self.index() else { return self.entry(&self.images[0]) };
        let annotations = Annotation::select(&self.annotations, AnnotationPlace::IndexDescriptor, None);
        Descriptor { annotations, ..Descriptor::of(&index.media_type, &index.to_bytes()) }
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
        for Attestation { entry, blobs: contents, source } in &self.attestations {
            let source: Arc<dyn BlobSource> = Arc::new(source.clone());
            blobs.extend(contents.iter().chain([entry]).map(|blob| (blob.clone(), source.clone())));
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
