//! One image for one platform.

use std::cmp::Ordering;
use std::fmt;
use std::io::Read;
use std::sync::Arc;

use crate::blob::{in_blob, open_verified};
use crate::layer::{self, Dialect, Item, Plain};
use crate::{
    BlobReader, BlobSource, Compression, Descriptor, Digest, Error, ImageConfig, Manifest, MediaTypes,
    Platform, Result, VerifyingReader, limits, media_type,
};

/// A checked manifest and configuration, with the source of the layers. Cheap to clone.
/// Only the constructors, `open_layer` and `read_layer` touch the source.
#[derive(Clone)]
pub struct Image {
    documents: Arc<Documents>,
    source: Arc<dyn BlobSource>,
}

struct Documents {
    digest: Digest,
    manifest: Manifest,
    manifest_bytes: Vec<u8>,
    config: ImageConfig,
    config_bytes: Vec<u8>,
}

impl Image {
    /// A new OCI image. `source` need only hold the layers; Docker's layer types become OCI's.
    pub fn new(config: &ImageConfig, layers: Vec<Descriptor>, source: Arc<dyn BlobSource>) -> Result<Self> {
        Self::from_config_bytes(config.to_bytes(), layers, MediaTypes::Oci, source)
    }

    /// As `new` in either family of types, keeping the exact bytes of a configuration and so the image's ID.
    pub fn from_config_bytes(
        config_bytes: Vec<u8>,
        layers: Vec<Descriptor>,
        types: MediaTypes,
        source: Arc<dyn BlobSource>,
    ) -> Result<Self> {
        let manifest = Manifest::new(Descriptor::of(media_type::OCI_CONFIG, &config_bytes), layers);
        Self::from_bytes(manifest.with_types(types).to_bytes(), config_bytes, source)
    }

    /// An existing image, whose digests stay as they are.
    pub fn from_bytes(
        manifest_bytes: Vec<u8>,
        config_bytes: Vec<u8>,
        source: Arc<dyn BlobSource>,
    ) -> Result<Self> {
        let manifest = Manifest::parse(&manifest_bytes)?;
        check_types(&manifest)?;
        let actual = Digest::of(&config_bytes);
        if actual != manifest.config.digest {
            return Err(Error::DigestMismatch { expected: manifest.config.digest, actual });
        }
        let config = ImageConfig::parse(&config_bytes)?;
        let invalid = |reason| Err(Error::Invalid { what: "image configuration", reason });
        if config.rootfs.kind != "layers" {
            return invalid(format!("unknown rootfs type {:?}", config.rootfs.kind));
        }
        let (layers, diff_ids) = (manifest.layers.len(), config.rootfs.diff_ids.len());
        if layers != diff_ids {
            return invalid(format!("it lists {diff_ids} layers, and the manifest {layers}"));
        }
        let digest = Digest::of(&manifest_bytes);
        let documents = Arc::new(Documents { digest, manifest, manifest_bytes, config, config_bytes });
        Ok(Self { documents, source })
    }

    /// The digest of the manifest.
    pub fn digest(&self) -> Digest {
        self.documents.digest
    }

    /// The digest of the configuration, which Docker calls the image ID.
    pub fn id(&self) -> Digest {
        self.manifest().config.digest
    }

    /// The manifest's descriptor, with the platform.
    pub fn descriptor(&self) -> Descriptor {
        let size = self.manifest_bytes().len() as u64;
        let platform = Some(self.platform());
        Descriptor { platform, ..Descriptor::new(&self.manifest().media_type, self.digest(), size) }
    }

    pub fn manifest(&self) -> &Manifest {
        &self.documents.manifest
    }

    pub fn manifest_bytes(&self) -> &[u8] {
        &self.documents.manifest_bytes
    }

    pub fn config(&self) -> &ImageConfig {
        &self.documents.config
    }

    pub fn config_bytes(&self) -> &[u8] {
        &self.documents.config_bytes
    }

    pub fn platform(&self) -> Platform {
        self.config().platform()
    }

    pub fn layers(&self) -> &[Descriptor] {
        &self.manifest().layers
    }

    /// One for each layer.
    pub fn diff_ids(&self) -> &[Digest] {
        &self.config().rootfs.diff_ids
    }

    pub fn source(&self) -> &Arc<dyn BlobSource> {
        &self.source
    }

    /// A layer's blob as stored, verified when its end is read.
    pub fn open_layer(&self, layer: &Descriptor) -> Result<VerifyingReader<BlobReader>> {
        open_verified(&*self.source, layer)
    }

    /// Visits the entries of the layer at `position`, then checks its digest and its diff ID.
    pub fn read_layer<E: From<Error>>(
        &self,
        position: usize,
        visit: impl FnMut(Item, &mut dyn Read) -> Result<(), E>,
    ) -> Result<Plain, E> {
        let Some((blob, &expected)) = self.layers().get(position).zip(self.diff_ids().get(position)) else {
            return Err(Error::Invalid { what: "layer number", reason: position.to_string() }.into());
        };
        let plain = if blob.digest == expected {
            // An uncompressed blob, which need not be hashed twice.
            let reader = self.source.open(blob).map_err(in_blob(blob))?;
            let plain = layer::read(reader.take(blob.size + 1), Dialect::Layer, visit)?;
            match plain.size.cmp(&blob.size) {
                Ordering::Less => Err(Error::TooShort { expected: blob.size, actual: plain.size })?,
                Ordering::Greater => Err(Error::TooLong { expected: blob.size })?,
                Ordering::Equal => plain,
            }
        } else {
            layer::read(self.open_layer(blob)?, Dialect::Layer, visit)?
        };
        if plain.diff_id != expected {
            return Err(Error::DigestMismatch { expected, actual: plain.diff_id }.into());
        }
        Ok(plain)
    }
}

pub(crate) fn check_types(manifest: &Manifest) -> Result<()> {
    let unsupported = |what, descriptor: &Descriptor| {
        Err(Error::UnsupportedMediaType { what, media_type: descriptor.media_type.clone() })
    };
    if !matches!(manifest.config.media_type.as_str(), media_type::OCI_CONFIG | media_type::DOCKER_CONFIG) {
        return unsupported("image configuration", &manifest.config);
    }
    limits::check("the image", manifest.layers.len() as u64, limits::LAYERS, "layers")?;
    for layer in &manifest.layers {
        limits::check("a layer", layer.size, limits::UNPACKED_BYTES, "bytes")?;
    }
    match manifest.layers.iter().find(|layer| Compression::from_media_type(&layer.media_type).is_none()) {
        Some(layer) => unsupported("layer", layer),
        None => Ok(()),
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Image").field(&self.digest()).finish()
    }
}
