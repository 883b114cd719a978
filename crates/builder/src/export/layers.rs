//! The layers that a build adds to its base image.

use std::collections::HashSet;

use overply_image::Compression;
use overply_store::{Layer, LayerForm};
use overply_tree::{Change, Entry, PRUNE_THRESHOLD_BYTES, Pruner, Tree};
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
        let trees = |position| {
            let (before, after) = state.around(position, services)?;
            Ok((before.tree().clone(), after.tree().clone()))
        };
        let steps = (0..state.steps.len()).map(trees).collect::<Result<Vec<_>>>()?;
        let (changes, weights) = arrange(&steps, layering)?;
        let mut own = Self { key, layers: Vec::new(), bytes: 0, saved_bytes: 0 };
        own.bytes = changes.iter().map(|layer| weigh(layer).1).sum();
        own.saved_bytes = weights.iter().map(|(_, bytes)| bytes).sum::<u64>().saturating_sub(own.bytes);

        let reader = build.originals.reader(Reader::new(services));
        let is_one_per_step = changes.len() == state.steps.len();
        let build_layer = |(position, changes): (usize, Vec<Change>)| -> Result<Layer> {
            let is_as_cached = is_one_per_step && epoch.is_none() && weigh(&changes) == weights[position];
            if let Some(layer) =
                state.steps[position].shared.clone().filter(|layer| is_as_cached && suits(layer))
            {
                services.store.layers().fetch(&layer)?;
                return Ok(layer);
            }
            services.check_cancelled()?;
            services.warn_of_holes(&changes)?;
            let step = if is_one_per_step {
                state.around(position, services)?.1
            } else {
                state.snapshot(services)?
            };
            Ok(services.store.layers().build(&changes, &step, &reader, epoch, compression)?)
        };
        own.layers = changes.into_par_iter().enumerate().map(build_layer).collect::<Result<_>>()?;
        services.store.records().put_later(&key.to_string(), &own)?;
        Ok(own)
    }
}

/// The layers to write, and the weight of each step's own.
fn arrange(steps: &[(Tree, Tree)], layering: Layering) -> Result<(Vec<Vec<Change>>, Vec<Weight>)> {
    let pruner =
        (layering == Layering::Prune).then(|| Pruner::new(steps, PRUNE_THRESHOLD_BYTES)).transpose()?;
    let (mut layers, mut weights) = (Vec::new(), Vec::new());
    for (position, (before, after)) in steps.iter().enumerate() {
        let layer = overply_tree::diff(before, after)?;
        weights.push(weigh(&layer));
        layers.push(match &pruner {
            Some(pruner) => pruner.prune(position, layer)?,
            None => layer,
        });
    }
    if let (Layering::Squash, Some((base, _))) = (layering, steps.first()) {
        layers = vec![overply_tree::squash(base, layers)?];
    }
    Ok((layers, weights))
}

/// The entries that a layer writes, and the bytes of its files.
type Weight = (usize, u64);

fn weigh(layer: &[Change]) -> Weight {
    let (entries, mut links) = (layer.iter().filter_map(Change::entry), HashSet::new());
    let with_data = entries.clone().filter(|entry| entry.link.is_none_or(|link| links.insert(link)));
    let bytes = with_data.map(Entry::size).sum();
    (entries.count(), bytes)
}
