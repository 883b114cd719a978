//! The outlines that an export adds, for images that end in steps which mount nothing: see [`crate::outline`].

use std::collections::BTreeMap;

use overply_image::{Compression, Digest};
use overply_store::{Layer, Snapshot};
use overply_tree::Tree;

use super::catalogue::SharedStep;
use super::import::{SMALL_LAYER_BYTES, SharedCache};
use crate::Result;
use crate::reader::Reader;
use crate::services::Services;
use crate::state::Finished;

impl SharedCache {
    /// Gives those of the base images. No layer is fetched to make one.
    pub(super) fn add_outlines(
        &self,
        services: &Services,
        finished: &[Finished],
        steps: &mut [SharedStep],
        compression: Compression,
    ) -> Result<BTreeMap<Digest, Layer>> {
        let (layers, mut bases) = (services.store.layers(), BTreeMap::new());
        let outline = |changes, holder: &Snapshot| {
            layers.build_outline(changes, holder, &Reader::new(services), compression)
        };
        let mut steps =
            BTreeMap::from_iter(steps.iter_mut().map(|step| (step.execution.id, &mut step.changes)));
        steps.values_mut().for_each(|step| drop(step.outline.take_if(|outline| !self.is_sound(outline))));
        for state in finished.iter().filter(|one| one.target.unmounted_steps > 0).map(|one| &one.target.state)
        {
            let base = state.prefix(0);
            if let Some(known) = self.base_outline(base.id()) {
                bases.insert(base.id(), known.clone());
            } else if base.base.is_some() && base.is_at_hand(services)? {
                let snapshot = base.snapshot(services)?;
                bases.insert(
                    base.id(),
                    outline(overply_tree::diff(&Tree::default(), snapshot.tree())?, &snapshot)?,
                );
            }
            // No step builds on the last.
            for (position, step) in state.steps.iter().enumerate().rev().skip(1) {
                let Some(shared) =
                    steps.get_mut(&step.execution.id).filter(|shared| shared.outline.is_none())
                else {
                    continue;
                };
                let has_files = step.alone.is_some() || step.snapshots.lock().is_some();
                if has_files
                    && (!shared.lenders.is_empty()
                        || layers.encode(&shared.layer, compression)?.size > SMALL_LAYER_BYTES)
                {
                    let (changes, holder) = state.changes(position, services)?;
                    shared.outline = Some(outline(changes, &holder)?);
                }
            }
        }
        Ok(bases)
    }
}
