//! `manifest.json`, the table of contents of `docker save` and `docker load`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;

use serde::{Deserialize, Serialize};

use super::export::named;
use super::files::Files;
use super::format::{BLOBS, DOCKER_FILE, DocumentBudget, blob_name};
use crate::fill::fill;
use crate::json;
use crate::loose::Shape::{self, List, Object, Plain};
use crate::{
    Compression, Descriptor, Digest, Error, Hasher, Image, ImageConfig, Index, Manifest, MemoryBlobs,
    Reference, Result, limits, media_type,
};

const LISTINGS: Shape = List(&Object(&[("Config", Plain), ("RepoTags", Plain), ("Layers", Plain)]));

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Listing {
    config: String,
    #[serde(default)]
    repo_tags: Vec<String>,
    #[serde(default)]
    layers: Vec<String>,
}

impl Listing {
    pub(super) fn new(image: &Image, names: &[Reference]) -> Self {
        let tagged = |name: &Reference| Some(format!("{}:{}", name.familiar_name(), name.tag()?));
        Self {
            config: blob_name(image.id()),
            repo_tags: names.iter().filter_map(tagged).collect(),
            layers: image.layers().iter().map(|layer| blob_name(layer.digest)).collect(),
        }
    }
}

/// What a classic archive lacks to be read as a layout.
#[derive(Default)]
pub(super) struct Supplement {
    pub manifests: MemoryBlobs,
    pub blob_names: HashMap<Digest, String>,
}

pub(super) fn translate(files: &Files) -> Result<(Index, Supplement)> {
    let bytes = files.read(DOCKER_FILE, DOCKER_FILE, limits::MANIFEST_BYTES)?;
    let listings: Vec<Listing> = json::parse_as(LISTINGS, DOCKER_FILE, &bytes, limits::MANIFEST_BYTES)?;
    let (mut entries, mut supplement) = (Vec::new(), Supplement::default());
    let (mut budget, mut described) = (DocumentBudget::default(), HashMap::new());
    for listing in listings {
        let bytes = files.read(&listing.config, "image configuration", limits::CONFIG_BYTES)?;
        budget.spend_on(&bytes)?;
        let config = ImageConfig::parse(&bytes)?;
        let (listed, expected) = (listing.layers.len(), config.rootfs.diff_ids.len());
        if listed != expected {
            let reason = format!("it lists {listed} layers, and the configuration {expected}");
            return Err(Error::Invalid { what: DOCKER_FILE, reason });
        }
        let mut manifest = Manifest::new(Descriptor::of(media_type::OCI_CONFIG, &bytes), Vec::new());
        supplement.blob_names.insert(manifest.config.digest, listing.config);
        for (name, &diff_id) in listing.layers.into_iter().zip(&config.rootfs.diff_ids) {
            let layer = match described.entry((name.clone(), diff_id)) {
                Entry::Occupied(known) => Descriptor::clone(known.get()),
                Entry::Vacant(place) => place.insert(describe_layer(files, &name, diff_id)?).clone(),
            };
            supplement.blob_names.insert(layer.digest, name);
            manifest.layers.push(layer);
        }
        let mut entry = supplement.manifests.insert(media_type::OCI_MANIFEST, manifest.to_bytes());
        entry.platform = Some(config.platform());
        let names: Vec<Reference> =
            listing.repo_tags.iter().map(|name| name.parse()).collect::<Result<_>>()?;
        entries.extend(named(&entry, &names));
    }
    Ok((Index::new(entries), supplement))
}

/// Hashes the file only where nothing states its digest. A false statement fails when it is read.
fn describe_layer(files: &Files, name: &str, diff_id: Digest) -> Result<Descriptor> {
    let mut range = files.open(name)?;
    let size = range.len;
    let mut start = [0; 4];
    fill(&mut range.clone(), &mut start)?;
    let compression = Compression::sniff(&start);
    let digest = match name.strip_prefix(BLOBS).map(Digest::from_hex) {
        Some(Ok(digest)) => digest,
        _ if compression == Compression::Uncompressed => diff_id,
        _ => {
            let mut hasher = Hasher::new();
            io::copy(&mut range, &mut hasher)?;
            hasher.finish()
        }
    };
    Ok(Descriptor::new(compression.media_type(), digest, size))
}
