//! Images in the store. Their names are the business of the `images` crate.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use overply_image::{
    BlobReader, BlobSource, Compression, Descriptor, Digest, FileRange, Image, ImageConfig, MediaTypes,
    Platform, chain_ids,
};
use overply_tree::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Blobs, Collector, Edits, Held, Layer, Layers, Purpose, Record, Records, Result, Snapshot, SnapshotId,
    Unpacker,
};

/// Bounds the descriptors that a deletion keeps open.
const DELETED_AT_ONCE: usize = 128;

/// An image whose layers may not be fetched, unpacked or compressed yet.
#[derive(Clone)]
pub struct StoreImage {
    pub config: ImageConfig,
    pub config_bytes: Vec<u8>,
    /// As it arrived. An image that was built here has none until it is encoded.
    pub manifest_bytes: Option<Vec<u8>>,
    /// Of the manifest that it gets if it has none.
    pub media_types: MediaTypes,
    pub layers: Vec<Layer>,
    /// What its layers were unpacked to, or its steps left. [`StoredImages::snapshot`] gives its filesystem.
    pub snapshot: Option<SnapshotId>,
}

impl StoreImage {
    pub fn id(&self) -> Digest {
        Digest::of(&self.config_bytes)
    }

    /// The one of `images` that suits `platform` best, if any runs on it.
    pub fn select(images: Vec<Self>, platform: &Platform) -> Option<Self> {
        let ranked = images
            .into_iter()
            .filter_map(|image| Some((platform.distance(&image.config.platform())?, image)));
        ranked.min_by_key(|(distance, _)| *distance).map(|(_, image)| image)
    }
}

impl From<&Image> for StoreImage {
    fn from(image: &Image) -> Self {
        let layer = |(blob, diff_id): (&Descriptor, &Digest)| {
            Layer::from_blob(*diff_id, blob.clone(), image.source().clone())
        };
        Self {
            config: image.config().clone(),
            config_bytes: image.config_bytes().to_vec(),
            manifest_bytes: Some(image.manifest_bytes().to_vec()),
            layers: image.layers().iter().zip(image.diff_ids()).map(layer).collect(),
            snapshot: None,
            media_types: MediaTypes::default(),
        }
    }
}

/// Keyed by the image's ID.
#[derive(Clone, Serialize, Deserialize)]
pub struct ImageRecord {
    pub id: Digest,
    pub manifest: Option<Digest>,
    #[serde(default)]
    pub media_types: MediaTypes,
    pub platform: Platform,
    pub layers: Vec<Layer>,
    pub snapshot: Option<SnapshotId>,
    /// Seconds since 1970.
    pub stored: i64,
}

impl Record for ImageRecord {
    const KIND: &'static str = "image";
    const KEPT: bool = true;

    fn holds(&self) -> Vec<Held> {
        let documents = [Some(self.id), self.manifest].into_iter().flatten().map(Held::Blob);
        documents
            .chain(self.snapshot.map(Held::Snapshot))
            .chain(self.layers.iter().flat_map(Layer::holds))
            .collect()
    }
}

pub struct StoredImages {
    pub(crate) blobs: Blobs,
    pub(crate) records: Records,
    pub(crate) layers: Layers,
    pub(crate) unpacker: Unpacker,
    pub(crate) collector: Collector,
}

impl StoredImages {
    pub fn for_purpose(self, purpose: Purpose) -> Self {
        Self { unpacker: self.unpacker.for_purpose(purpose), ..self }
    }

    /// The image's filesystem, fetched and unpacked if it is not at hand.
    pub fn snapshot(&self, image: &StoreImage) -> Result<Snapshot> {
        self.unpacker.filesystem(&image.layers, image.snapshot)
    }

    /// `image`, fetched and unpacked, ready for [`StoredImages::put`]. One that the store has already keeps its blobs.
    pub fn import(&self, image: &Image) -> Result<StoreImage> {
        let mut imported = self.get(image.id())?.unwrap_or_else(|| image.into());
        imported.snapshot = self.snapshot(&imported)?.id();
        imported.layers.iter().try_for_each(|layer| self.layers.fetch(layer))?;
        Ok(imported)
    }

    /// Has `edits` add the image, and fetches the blobs that the store lacks. Set `snapshot` first for an
    /// image whose filesystem should stay unpacked.
    pub fn put(&self, image: &StoreImage, edits: &mut Edits) -> Result<()> {
        image.layers.iter().try_for_each(|layer| self.layers.fetch(layer))?;
        let record = ImageRecord {
            id: self.blobs.add(&image.config_bytes)?,
            manifest: image.manifest_bytes.as_deref().map(|bytes| self.blobs.add(bytes)).transpose()?,
            media_types: image.media_types,
            platform: image.config.platform(),
            layers: image.layers.clone(),
            snapshot: image.snapshot,
            stored: Timestamp::now().seconds,
        };
        edits.put(&record.id.to_string(), &record)
    }

    /// Has `edits` remove the images, and the unpacked layers that no other image has. Gives what they
    /// held, for [`StoredImages::free`].
    pub fn remove(&self, ids: &[Digest], edits: &mut Edits) -> Result<Vec<Held>> {
        let chain_of = |record: &ImageRecord| {
            chain_ids(&Vec::from_iter(record.layers.iter().map(|layer| layer.diff_id)))
        };
        let mut others: HashMap<Digest, ImageRecord> =
            self.records.list::<ImageRecord>()?.into_iter().map(|(_, record)| (record.id, record)).collect();
        let removed: Vec<ImageRecord> = ids.iter().filter_map(|id| others.remove(id)).collect();
        let shared: HashSet<Digest> = others.values().flat_map(chain_of).collect();
        // Each object stands before those on top of it.
        let mut held = Vec::new();
        for record in removed {
            edits.remove::<ImageRecord>(&record.id.to_string());
            for chain in chain_of(&record).into_iter().filter(|chain| !shared.contains(chain)) {
                held.extend(self.unpacker.forget(chain, edits)?);
            }
            held.extend(record.layers.iter().flat_map(Layer::holds).chain(record.holds()));
        }
        let mut seen = HashSet::new();
        held.retain(|object| seen.insert(*object));
        Ok(held)
    }

    /// Deletes what removed images held, unless other images or the build cache hold it too.
    pub fn free(&self, mut held: Vec<Held>) -> Result<()> {
        // The topmost first, because a snapshot keeps its parent.
        held.reverse();
        held.chunks(DELETED_AT_ONCE).try_for_each(|objects| self.collector.delete(objects))
    }

    pub fn get(&self, id: Digest) -> Result<Option<StoreImage>> {
        let Some(record) = self.records.get::<ImageRecord>(&id.to_string())? else { return Ok(None) };
        let config_bytes = self.blobs.read(record.id)?;
        Ok(Some(StoreImage {
            config: ImageConfig::parse(&config_bytes)?,
            config_bytes,
            manifest_bytes: record.manifest.map(|digest| self.blobs.read(digest)).transpose()?,
            media_types: record.media_types,
            layers: record.layers,
            snapshot: record.snapshot,
        }))
    }

    /// The image with a blob for every layer. Layers that were built here get `compression`.
    /// Blobs that are elsewhere stay there until they are read.
    pub fn encode(&self, image: &StoreImage, compression: Compression) -> Result<Image> {
        let (mut blobs, mut elsewhere) = (Vec::new(), HashMap::new());
        for layer in &image.layers {
            let blob = self.layers.encode(layer, compression)?;
            if let (false, Some(source)) = (self.blobs.has(blob.digest)?, &layer.source) {
                elsewhere.insert(blob.digest, source.clone());
            }
            blobs.push(blob);
        }
        let (config, source) =
            (image.config_bytes.clone(), Arc::new(MixedBlobs { store: self.blobs.clone(), elsewhere }));
        Ok(match &image.manifest_bytes {
            Some(manifest) => Image::from_bytes(manifest.clone(), config, source)?,
            None => Image::from_config_bytes(config, blobs, image.media_types, source)?,
        })
    }
}

struct MixedBlobs {
    store: Blobs,
    elsewhere: HashMap<Digest, Arc<dyn BlobSource>>,
}

impl MixedBlobs {
    fn source(&self, descriptor: &Descriptor) -> &dyn BlobSource {
        self.elsewhere.get(&descriptor.digest).map_or(&self.store, |source| &**source)
    }
}

impl BlobSource for MixedBlobs {
    fn open(&self, descriptor: &Descriptor) -> io::Result<BlobReader> {
        self.source(descriptor).open(descriptor)
    }

    fn verified_file(&self, descriptor: &Descriptor) -> io::Result<Option<FileRange>> {
        self.source(descriptor).verified_file(descriptor)
    }
}
