//! Images in the store, and their names.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use overply_image::{
    BlobReader, BlobSource, Compression, Descriptor, Digest, FileRange, Image, ImageConfig, Platform,
    Reference, chain_ids,
};
use overply_tree::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Blobs, Collector, Held, Layer, LayerForm, Layers, NamedLock, Record, Records, Result, Snapshot,
    SnapshotId, StoreError, Unpacker,
};

/// Docker's shortest prefix is one digit, which would take many a name for an ID.
const MIN_ID_DIGITS: usize = 4;

/// An image whose layers may not be fetched, unpacked or compressed yet.
#[derive(Clone)]
pub struct StoreImage {
    pub config: ImageConfig,
    pub config_bytes: Vec<u8>,
    /// As it arrived. An image that was built here has none until it is encoded.
    pub manifest_bytes: Option<Vec<u8>>,
    pub layers: Vec<Layer>,
    /// Its filesystem, if that is at hand.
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
        }
    }
}

/// Keyed by the image's ID.
#[derive(Clone, Serialize, Deserialize)]
pub struct ImageRecord {
    pub id: Digest,
    pub manifest: Option<Digest>,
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

/// Keyed by a full reference, with a tag or a digest. It names one image per platform.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tag {
    pub images: Vec<Digest>,
}

impl Record for Tag {
    const KIND: &'static str = "tag";
    const KEPT: bool = true;

    fn holds(&self) -> Vec<Held> {
        Vec::new()
    }
}

pub struct ListedImage {
    pub record: ImageRecord,
    pub names: Vec<Reference>,
}

pub struct StoredImages {
    pub(crate) blobs: Blobs,
    pub(crate) records: Records,
    pub(crate) layers: Layers,
    pub(crate) unpacker: Unpacker,
    pub(crate) collector: Collector,
}

impl StoredImages {
    /// The image's filesystem, fetched and unpacked if it is not at hand.
    pub fn snapshot(&self, image: &StoreImage) -> Result<Snapshot> {
        match image.snapshot {
            Some(id) => self.layers.snapshots.open(Some(id)),
            None => self.unpacker.unpack_all(&image.layers),
        }
    }

    /// `image`, fetched and unpacked, ready for [`StoredImages::add`]. One that the store has already keeps its blobs.
    pub fn import(&self, image: &Image) -> Result<StoreImage> {
        let mut imported = self.get(image.id())?.unwrap_or_else(|| image.into());
        imported.snapshot = self.snapshot(&imported)?.id();
        imported.layers.iter().try_for_each(|layer| self.layers.fetch(layer))?;
        Ok(imported)
    }

    /// Adds images for one or more platforms, fetching the blobs that the store lacks, and points
    /// `names` at them. Set `snapshot` first for an image whose filesystem should stay unpacked.
    pub fn add(&self, images: &[StoreImage], names: &[Reference]) -> Result<()> {
        // All fetching comes first: an image that waited for its name could be pruned, or left by a failure.
        images.iter().flat_map(|image| &image.layers).try_for_each(|layer| self.layers.fetch(layer))?;
        for image in images {
            let record = ImageRecord {
                id: self.blobs.add(&image.config_bytes)?,
                manifest: image.manifest_bytes.as_deref().map(|bytes| self.blobs.add(bytes)).transpose()?,
                platform: image.config.platform(),
                layers: image.layers.clone(),
                snapshot: image.snapshot,
                stored: Timestamp::now().seconds,
            };
            self.records.put_later(&record.id.to_string(), &record)?;
        }
        let tag = Tag { images: images.iter().map(StoreImage::id).collect() };
        names.iter().try_for_each(|name| self.records.put_later(&tag_key(name), &tag))
    }

    /// Adds an image under `name`, and under the `digest` that the name had in its registry. The platforms
    /// of one index gather under both. Gives whether the name is new to the image.
    pub fn add_pulled(&self, image: &StoreImage, name: &Reference, digest: Digest) -> Result<bool> {
        image.layers.iter().try_for_each(|layer| self.layers.fetch(layer))?;
        let _naming = self.lock_names()?;
        let is_new = self.named(name)?.iter().all(|known| known.id() != image.id());
        let pinned = name.with_digest(digest);
        let mut images = self.named(&pinned)?;
        images.retain(|known| known.config.platform() != image.config.platform());
        images.push(image.clone());
        images.sort_by_cached_key(|image| image.config.platform().to_string());
        self.add(&images, &[name.clone(), pinned])?;
        Ok(is_new)
    }

    /// The repositories that images came from or went to, with the blobs that each should have.
    pub fn blob_origins(&self) -> Result<Vec<(Reference, Vec<Descriptor>)>> {
        let mut origins = Vec::new();
        for ListedImage { record, names } in self.list()? {
            let blobs = record.layers.into_iter().filter_map(|layer| match layer.form {
                LayerForm::Blob(blob) => Some(*blob),
                LayerForm::Deferred { .. } => None,
            });
            let blobs: Vec<Descriptor> = blobs.collect();
            let pinned = names.into_iter().filter(|name| name.digest().is_some());
            origins.extend(pinned.map(|name| (name, blobs.clone())));
        }
        Ok(origins)
    }

    /// Held by whoever changes names on the strength of what they stood for.
    pub fn lock_names(&self) -> Result<NamedLock> {
        self.records.0.lease.lock("image names")
    }

    /// Takes `name` from the image `id`. Other platforms' images keep it.
    pub fn untag(&self, name: &Reference, id: Digest) -> Result<()> {
        let key = tag_key(name);
        let Some(mut tag) = self.records.peek::<Tag>(&key)? else { return Ok(()) };
        tag.images.retain(|other| *other != id);
        if tag.images.is_empty() {
            self.records.remove::<Tag>(&key).map(drop)
        } else {
            self.records.put(&key, &tag)
        }
    }

    /// Removes an image that has no name, and frees what neither others nor the build cache hold.
    pub fn remove(&self, id: Digest) -> Result<()> {
        let Some(record) = self.records.peek::<ImageRecord>(&id.to_string())? else { return Ok(()) };
        self.records.remove::<ImageRecord>(&id.to_string())?;
        let chain_of = |record: &ImageRecord| {
            chain_ids(&Vec::from_iter(record.layers.iter().map(|layer| layer.diff_id)))
        };
        let shared: HashSet<Digest> =
            self.records.list::<ImageRecord>()?.iter().flat_map(|(_, other)| chain_of(other)).collect();
        // The topmost first, because a snapshot keeps its parent.
        let mut held =
            self.unpacker.forget(chain_of(&record).into_iter().rev().filter(|id| !shared.contains(id)))?;
        held.extend(record.holds());
        let mut seen = HashSet::new();
        held.retain(|object| seen.insert(*object));
        self.collector.delete(&held)
    }

    pub fn get(&self, id: Digest) -> Result<Option<StoreImage>> {
        let Some(record) = self.records.get::<ImageRecord>(&id.to_string())? else { return Ok(None) };
        let config_bytes = self.blobs.read(record.id)?;
        Ok(Some(StoreImage {
            config: ImageConfig::parse(&config_bytes)?,
            config_bytes,
            manifest_bytes: record.manifest.map(|digest| self.blobs.read(digest)).transpose()?,
            layers: record.layers,
            snapshot: record.snapshot,
        }))
    }

    /// The images that `name` stands for, one per platform; none if it is unknown.
    pub fn named(&self, name: &Reference) -> Result<Vec<StoreImage>> {
        let ids = self.records.get::<Tag>(&tag_key(name))?.map(|tag| tag.images).unwrap_or_default();
        ids.into_iter().filter_map(|id| self.get(id).transpose()).collect()
    }

    /// As [`StoredImages::named`], for what a user typed: a name, an image ID or the start of one.
    pub fn find(&self, text: &str) -> Result<Vec<StoreImage>> {
        let named =
            Reference::parse(text).ok().map(|name| self.named(&name)).transpose()?.unwrap_or_default();
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        if !named.is_empty() || digits.len() < MIN_ID_DIGITS {
            return Ok(named);
        }
        let records = self.records.list::<ImageRecord>()?;
        let mut matching =
            records.iter().map(|(_, record)| record.id).filter(|id| id.hex().starts_with(digits));
        match (matching.next(), matching.next()) {
            (Some(id), None) => Ok(self.get(id)?.into_iter().collect()),
            (None, _) => Ok(Vec::new()),
            (Some(_), Some(_)) => Err(StoreError::AmbiguousImage(text.to_owned())),
        }
    }

    /// Every image with its names, the most recently stored first.
    pub fn list(&self) -> Result<Vec<ListedImage>> {
        // Before the names, so that an image that arrives meanwhile is not seen without them.
        let records = self.records.list::<ImageRecord>()?;
        let mut names: HashMap<Digest, Vec<Reference>> = HashMap::new();
        for (key, tag) in self.records.list::<Tag>()? {
            for id in tag.images {
                names.entry(id).or_default().push(Reference::parse(&key)?);
            }
        }
        let listed = |(_, record): (String, ImageRecord)| {
            let mut names = names.remove(&record.id).unwrap_or_default();
            names.sort();
            ListedImage { record, names }
        };
        Ok(records.into_iter().map(listed).collect())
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
            None => Image::from_config_bytes(config, blobs, source)?,
        })
    }
}

/// The key of a name's [`Tag`]. A digest makes the tag beside it meaningless.
pub fn tag_key(name: &Reference) -> String {
    name.digest().map_or_else(|| name.to_string(), |digest| name.with_digest(digest).to_string())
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
