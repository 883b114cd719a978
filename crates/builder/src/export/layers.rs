//! The layers that a build adds to its base image.

use std::collections::HashSet;

use overply_image::Compression;
use overply_store::{Layer, LayerForm};
use overply_sys::memory;
use overply_tree::{Change, ContentReader, Entry, FOLD_THRESHOLD_BYTES, Folder, TreeError};
use rayon::prelude::*;

use crate::build::Build;
use crate::key::CacheKey;
use crate::reader::Reader;
use crate::records::{OwnLayers, Prefix};
use crate::state::{StageResult, State};
use crate::{Layering, Result};

/// One way to make layers of one stage's steps.
struct Arrangement<'a> {
    build: &'a Build<'a>,
    state: &'a State,
    epoch: Option<i64>,
    compression: Option<Compression>,
    reader: &'a dyn ContentReader,
}

/// A layer's changes, and whether they are other than those of its step.
type Arranged = (Vec<Change>, bool);

impl OwnLayers {
    pub(super) fn of(
        build: &Build<'_>,
        stage: &StageResult,
        epoch: Option<i64>,
        compression: Option<Compression>,
    ) -> Result<Self> {
        let (reader, state) = (&build.originals.reader(Reader::new(build.services)), &stage.state);
        let arrangement = Arrangement { build, state, epoch, compression, reader };
        let (records, count) = (build.services.store.records(), state.steps.len());
        let local = records.get::<Self>(&arrangement.key(count).to_string())?;
        if let Some(known) = local.filter(|local| local.layers.iter().all(|layer| arrangement.suits(layer))) {
            return Ok(known);
        }
        if let Some(extended) = arrangement.extend_shared()? {
            return Ok(extended);
        }
        let own = arrangement.make(stage.unmounted_steps)?;
        records.put_later(&own.key.to_string(), &own)?;
        Ok(own)
    }

    /// Adds the layer of a step that alters no earlier one. `key` is that of the result.
    fn push(&mut self, key: CacheKey, layer: Layer, bytes: u64, saved_bytes: u64) {
        self.prefixes.push(Prefix { key: self.key, bytes: self.bytes, saved_bytes: self.saved_bytes });
        self.prefixes.drain(..self.prefixes.len().saturating_sub(Self::MAX_PREFIXES));
        self.layers.push(layer);
        (self.key, self.bytes, self.saved_bytes) = (key, self.bytes + bytes, self.saved_bytes + saved_bytes);
    }
}

impl Arrangement<'_> {
    /// Of the layers of the first `count` steps.
    fn key(&self, count: usize) -> CacheKey {
        CacheKey::export(self.state.prefix(count).id(), self.build.options.layering(), self.epoch)
    }

    fn empty(&self, count: usize) -> OwnLayers {
        OwnLayers { key: self.key(count), layers: Vec::new(), bytes: 0, saved_bytes: 0, prefixes: Vec::new() }
    }

    fn suits(&self, layer: &Layer) -> bool {
        match (&layer.form, self.compression) {
            (LayerForm::Blob(blob), Some(wanted)) => {
                Compression::from_media_type(&blob.media_type) == Some(wanted)
            }
            _ => true,
        }
    }

    fn folder(&self) -> Folder<'_> {
        let folds = self.build.options.layering() == Layering::Prune;
        Folder::new(self.reader, if folds { FOLD_THRESHOLD_BYTES } else { u64::MAX }, self.epoch)
    }

    /// The layers that the shared cache has, and those of the steps that were executed alone on top of them.
    fn extend_shared(&self) -> Result<Option<OwnLayers>> {
        let (Build { services, options, cache, outlines, .. }, steps) = (self.build, &self.state.steps);
        let first = steps.iter().rposition(|step| step.alone.is_none()).map_or(0, |last| last + 1);
        let own =
            if first == 0 { Some(self.empty(0)) } else { cache.shared.own_layers(&self.key(first)).cloned() };
        let Some(mut own) = own.filter(|own| own.layers.iter().all(|layer| self.suits(layer))) else {
            return Ok(None);
        };
        for (position, step) in steps.iter().enumerate().skip(first) {
            // Once a step has met its parent's files, there is no download left to spare.
            if step.snapshots.lock().is_some() {
                return Ok(None);
            }
            let tree = |count| outlines.tree(&self.state.prefix(count));
            let (Some(base), Some(before), Some(after)) = (tree(0)?, tree(position)?, tree(position + 1)?)
            else {
                return Ok(None);
            };
            let changes = match self.folder().lone_layer(&base, &before, &after) {
                Ok(Some(changes)) if options.layering() != Layering::Squash => changes,
                // Comparing with a hollow file needs its layer after all.
                Ok(_) | Err(TreeError::Unreadable(_)) => return Ok(None),
                Err(error) => return Err(error.into()),
            };
            services.warn_of_holes(&changes)?;
            let holder = services.store.snapshots().open(step.alone.flatten())?;
            let layer = services.store.layers().build(
                &changes,
                &holder,
                self.reader,
                self.epoch,
                self.compression,
            )?;
            own.push(self.key(position + 1), layer, file_bytes(&changes), 0);
        }
        Ok(Some(own))
    }

    /// `unmounted` is how many of the last steps another build might execute alone.
    fn make(&self, unmounted: usize) -> Result<OwnLayers> {
        memory::release_large_blocks();
        memory::release_freed();
        let (arranged, step_bytes, settled) = self.arrange()?;
        memory::release_freed();
        let bytes = Vec::from_iter(arranged.iter().map(|(changes, _)| file_bytes(changes)));
        let is_altered = |(_, is_altered): &Arranged| *is_altered;
        let folded_across = arranged.iter().position(is_altered).unwrap_or(0) + 1
            ..arranged.iter().rposition(is_altered).unwrap_or(0);
        let layer = |(position, arranged)| self.layer(position, arranged, folded_across.contains(&position));
        let mut layers: Vec<Layer> =
            arranged.into_par_iter().enumerate().map(layer).collect::<Result<_>>()?;
        let first = settled.max(self.state.steps.len() - unmounted);
        let last_layers = layers.split_off(first.min(layers.len()));
        let mut own = OwnLayers { bytes: bytes[..layers.len()].iter().sum(), layers, ..self.empty(first) };
        own.saved_bytes = step_bytes[..first].iter().sum::<u64>().saturating_sub(own.bytes);
        for (position, layer) in (first..).zip(last_layers) {
            let saved_bytes = step_bytes[position].saturating_sub(bytes[position]);
            own.push(self.key(position + 1), layer, bytes[position], saved_bytes);
        }
        Ok(own)
    }

    /// The layers to write, the bytes of the files that each step wrote, and see [`Folder::settled`].
    fn arrange(&self) -> Result<(Vec<Arranged>, Vec<u64>, usize)> {
        let (services, state, mut folder) = (self.build.services, self.state, self.folder());
        // All missing layers at once.
        state.snapshot(services)?;
        let mut step_bytes = Vec::new();
        for position in 0..state.steps.len() {
            let (before, after) = state.around(position, services)?;
            folder.add(before.tree(), after.tree(), |changes| step_bytes.push(file_bytes(changes)))?;
        }
        let (mut settled, mut layers) = (folder.settled(), folder.finish());
        if self.build.options.layering() == Layering::Squash && layers.len() > 1 {
            let (base, all) = (state.around(0, services)?.0, layers.into_iter().map(|(changes, _)| changes));
            (settled, layers) =
                (state.steps.len(), vec![(overply_tree::squash(base.tree(), all.collect())?, true)]);
        }
        Ok((layers, step_bytes, settled))
    }

    /// A cached tar can have entries that its restored step seems to leave alone, because they differed only in
    /// what no tar holds. If later files may be `folded_beneath` it, such an entry could hide one of them.
    fn layer(&self, position: usize, (changes, is_altered): Arranged, folded_beneath: bool) -> Result<Layer> {
        let (services, state) = (self.build.services, self.state);
        let shared = state.steps[position].shared.as_ref();
        let borrows = shared.is_some_and(|shared| !shared.lenders.is_empty());
        let cached = shared.filter(|_| !borrows && !is_altered && self.epoch.is_none());
        let cached = cached.map(|cached| &cached.layer).filter(|cached| self.suits(cached));
        let fetched = |cached: &Layer| Ok(services.store.layers().fetch(cached).map(|()| cached.clone())?);
        if let Some(cached) = cached.filter(|_| !folded_beneath) {
            return fetched(cached);
        }
        services.check_cancelled()?;
        services.warn_of_holes(&changes)?;
        let holder = if is_altered { state.snapshot(services)? } else { state.around(position, services)?.1 };
        // The cache most likely has this very layer, as the step's or as a lender, so its digest comes first.
        let compression = self.compression.filter(|_| !borrows && cached.is_none());
        let built = services.store.layers().build(&changes, &holder, self.reader, self.epoch, compression)?;
        cached.filter(|cached| cached.diff_id == built.diff_id).map_or(Ok(built), fetched)
    }
}

fn file_bytes(layer: &[Change]) -> u64 {
    let mut links = HashSet::new();
    let entries = layer.iter().filter_map(Change::entry);
    entries.filter(|entry| entry.link.is_none_or(|link| links.insert(link))).map(Entry::size).sum()
}
