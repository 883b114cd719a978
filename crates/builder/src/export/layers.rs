//! The layers that a build adds to its base image.

use std::collections::HashSet;

use overply_image::{Compression, Digest};
use overply_store::{Held, Layer, LayerForm, Record};
use overply_tree::{Change, Entry, PRUNE_THRESHOLD_BYTES, Pruner, Tree};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::reader::Reader;
use crate::state::State;
use crate::{Build, Builder, Layering, Result, digest_of};

/// Remembered, so that a build in which nothing changed reads no file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OwnLayers {
    /// Names the last step's execution, and how the layers were made.
    pub key: Digest,
    pub layers: Vec<Layer>,
    /// Of the files in them.
    pub bytes: u64,
    pub saved_bytes: u64,
}

impl Record for OwnLayers {
    const KIND: &'static str = "export";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        self.layers.iter().flat_map(Layer::holds).collect()
    }
}

impl OwnLayers {
    pub(super) fn of(
        build: &Build<'_>,
        state: &State,
        epoch: Option<i64>,
        compression: Option<Compression>,
    ) -> Result<Self> {
        let (builder, layering) = (build.builder, build.options.layering);
        let key = digest_of(&(state.id(), layering, epoch));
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
        let mut known = builder.store.records().get::<Self>(&key.to_string())?.into_iter().chain(shared);
        if let Some(known) = known.find(|known| known.layers.iter().all(suits)) {
            return Ok(known);
        }

        overply_sys::memory::release_freed();
        let trees = |position| {
            let (before, after) = state.around(position, builder)?;
            Ok((before.tree().clone(), after.tree().clone()))
        };
        let steps = (0..state.steps.len()).map(trees).collect::<Result<Vec<_>>>()?;
        let (changes, weights) = arrange(&steps, layering)?;
        let mut own = Self { key, layers: Vec::new(), bytes: 0, saved_bytes: 0 };
        own.bytes = changes.iter().map(|layer| weigh(layer).1).sum();
        own.saved_bytes = weights.iter().map(|(_, bytes)| bytes).sum::<u64>().saturating_sub(own.bytes);

        let reader = build.originals.reader(Reader::new(builder, None));
        let is_one_per_step = changes.len() == state.steps.len();
        let build_layer = |(position, changes): (usize, Vec<Change>)| -> Result<Layer> {
            let is_as_cached = is_one_per_step && epoch.is_none() && weigh(&changes) == weights[position];
            if let Some(layer) =
                state.steps[position].shared.clone().filter(|layer| is_as_cached && suits(layer))
            {
                builder.store.layers().fetch(&layer)?;
                return Ok(layer);
            }
            builder.check_cancelled()?;
            let step =
                if is_one_per_step { state.around(position, builder)?.1 } else { state.snapshot(builder)? };
            Ok(builder.store.layers().build(&changes, &step, &reader, epoch, compression)?)
        };
        own.layers = changes.into_par_iter().enumerate().map(build_layer).collect::<Result<_>>()?;
        builder.store.records().put_later(&key.to_string(), &own)?;
        Ok(own)
    }
}

/// A step's layer as it is, with nothing left out and no time changed.
pub(crate) fn step_layer(
    builder: &Builder<'_>,
    state: &State,
    position: usize,
    compression: Compression,
) -> Result<Layer> {
    if let Some(layer) = &state.steps[position].shared {
        return Ok(layer.clone());
    }
    let (before, after) = state.around(position, builder)?;
    let changes = overply_tree::diff(before.tree(), after.tree())?;
    Ok(builder.store.layers().build(
        &changes,
        &after,
        &Reader::new(builder, None),
        None,
        Some(compression),
    )?)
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
