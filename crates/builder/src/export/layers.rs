//! The layers that a build adds to its base image.

use std::collections::HashSet;

use overply_image::Compression;
use overply_store::{Layer, LayerForm};
use overply_tree::{Change, ContentReader, Entry, FOLD_THRESHOLD_BYTES, Folder};
use rayon::prelude::*;

use crate::build::Build;
use crate::key::CacheKey;
use crate::reader::Reader;
use crate::records::OwnLayers;
use crate::state::State;
use crate::{Layering, Result};

impl OwnLayers {
    pub(super) fn of(
        build: &Build<'_>,
        state: &State,
        epoch: Option<i64>,
        compression: Option<Compression>,
    ) -> Result<Self> {
        let (services, layering) = (build.services, build.options.layering);
        let key = CacheKey::export(state.id(), layering, epoch);
        if state.steps.is_empty() {
            return Ok(Self { key, layers: Vec::new(), bytes: 0, saved_bytes: 0 });
        }
        let suits = |layer: &Layer| match (&layer.form, compression) {
            (LayerForm::Blob(blob), Some(wanted)) => {
                Compression::from_media_type(&blob.media_type) == Some(wanted)
            }
            _ => true,
        };
        let shared = build.cache.shared.own_layers(&key).cloned();
        let mut known = services.store.records().get::<Self>(&key.to_string())?.into_iter().chain(shared);
        if let Some(known) = known.find(|known| known.layers.iter().all(suits)) {
            return Ok(known);
        }

        overply_sys::memory::release_freed();
        let reader = build.originals.reader(Reader::new(services));
        let (arranged, step_bytes) = arrange(build, state, &reader, epoch)?;
        let bytes = arranged.iter().map(|(changes, _)| file_bytes(changes)).sum();
        let mut own = Self { key, layers: Vec::new(), bytes, saved_bytes: step_bytes.saturating_sub(bytes) };
        let build_layer = |(position, (changes, is_altered)): (usize, Arranged)| -> Result<Layer> {
            let shared = state.steps[position].shared.as_ref();
            let borrows = shared.is_some_and(|shared| !shared.lenders.is_empty());
            let cached = shared
                .filter(|_| !borrows && !is_altered && epoch.is_none())
                .map(|shared| shared.layer.clone());
            if let Some(layer) = cached.filter(suits) {
                services.store.layers().fetch(&layer)?;
                return Ok(layer);
            }
            services.check_cancelled()?;
            services.warn_of_holes(&changes)?;
            let holder =
                if is_altered { state.snapshot(services)? } else { state.around(position, services)?.1 };
            // The cache most likely had this very layer as a lender, so its digest comes first.
            let compression = compression.filter(|_| !borrows);
            Ok(services.store.layers().build(&changes, &holder, &reader, epoch, compression)?)
        };
        own.layers = arranged.into_par_iter().enumerate().map(build_layer).collect::<Result<_>>()?;
        services.store.records().put_later(&key.to_string(), &own)?;
        Ok(own)
    }
}

/// A layer's changes, and whether they are other than those of its step.
type Arranged = (Vec<Change>, bool);

/// The layers to write, and the bytes of the files that the steps wrote.
fn arrange(
    build: &Build<'_>,
    state: &State,
    reader: &dyn ContentReader,
    epoch: Option<i64>,
) -> Result<(Vec<Arranged>, u64)> {
    let layering = build.options.layering;
    let threshold = if layering == Layering::Prune { FOLD_THRESHOLD_BYTES } else { u64::MAX };
    let (mut folder, mut step_bytes) = (Folder::new(reader, threshold, epoch), 0);
    for position in 0..state.steps.len() {
        let (before, after) = state.around(position, build.services)?;
        folder.add(before.tree(), after.tree(), |changes| step_bytes += file_bytes(changes))?;
    }
    let mut layers = folder.finish();
    if layering == Layering::Squash && layers.len() > 1 {
        let (base, all) =
            (state.around(0, build.services)?.0, layers.into_iter().map(|(changes, _)| changes));
        layers = vec![(overply_tree::squash(base.tree(), all.collect())?, true)];
    }
    Ok((layers, step_bytes))
}

fn file_bytes(layer: &[Change]) -> u64 {
    let mut links = HashSet::new();
    let entries = layer.iter().filter_map(Change::entry);
    entries.filter(|entry| entry.link.is_none_or(|link| links.insert(link))).map(Entry::size).sum()
}
