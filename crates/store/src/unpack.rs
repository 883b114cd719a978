//! From an image's layers to a snapshot.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use overply_image::{Digest, chain_ids};
use overply_tree::Tree;
use serde::{Deserialize, Serialize};

use crate::borrow::redeem;
use crate::exported::as_exported;
use crate::staged::{self, Incoming};
use crate::{
    Edits, Held, Layer, LayerForm, Layers, Purpose, Record, Result, Snapshot, SnapshotId, StagingFile,
    StepLayer,
};

/// The snapshot of the layers with some chain ID.
#[derive(Serialize, Deserialize)]
struct Chain {
    snapshot: Option<SnapshotId>,
}

impl Record for Chain {
    const KIND: &'static str = "chain";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        self.snapshot.map(Held::Snapshot).into_iter().collect()
    }
}

pub struct Unpacker {
    pub(crate) layers: Layers,
}

impl Unpacker {
    pub fn for_purpose(mut self, purpose: Purpose) -> Self {
        self.layers.snapshots = self.layers.snapshots.for_purpose(purpose);
        self
    }

    /// Has `edits` drop the snapshot with this chain ID from the cache, and gives it.
    pub(crate) fn forget(&self, chain: Digest, edits: &mut Edits) -> Result<Vec<Held>> {
        edits.remove::<Chain>(&chain.to_string());
        Ok(self.layers.records.peek::<Chain>(&chain.to_string())?.iter().flat_map(Chain::holds).collect())
    }

    /// The filesystem of an image with `layers`. `at_hand` is the snapshot that was unpacked from them or, if
    /// the last ones were built here, the one that their steps left.
    pub fn filesystem(&self, layers: &[Layer], at_hand: Option<SnapshotId>) -> Result<Snapshot> {
        let (Some(_), Some(last), Some(chain)) = (at_hand, layers.last(), chain_of(layers).pop()) else {
            return self.unpack_all(layers);
        };
        let Layers { records, snapshots, .. } = &self.layers;
        if matches!(last.form, LayerForm::Blob(_)) {
            return snapshots.open(at_hand);
        }
        if let Some(known) = records.get::<Chain>(&chain.to_string())? {
            return snapshots.open(known.snapshot);
        }
        let Some(exported) = as_exported(&self.layers, layers, snapshots.open(at_hand)?)? else {
            return self.unpack_all(layers);
        };
        records.put_later(&chain.to_string(), &Chain { snapshot: exported.id() })?;
        Ok(exported)
    }

    /// Those that have not been unpacked before are fetched and unpacked.
    fn unpack_all(&self, layers: &[Layer]) -> Result<Snapshot> {
        let chain = chain_of(layers);
        let (mut done, mut snapshot) = (0, Snapshot::default());
        for (position, id) in chain.iter().enumerate().rev() {
            if let Some(found) = self.layers.records.get::<Chain>(&id.to_string())? {
                (done, snapshot) = (position + 1, self.layers.snapshots.open(found.snapshot)?);
                break;
            }
        }
        let missing = Vec::from_iter(&layers[done..]);
        staged::with_staged(&self.layers, &missing, |incoming| {
            for id in &chain[done..] {
                snapshot = incoming.take()?.stack_on(&snapshot)?;
                self.layers.records.put_later(&id.to_string(), &Chain { snapshot: snapshot.id() })?;
            }
            Ok(snapshot)
        })?
    }

    /// Starts to fetch all that `steps` need. Meanwhile `work` restores them, in that order.
    pub fn restoring<T>(&self, steps: &[&StepLayer], work: impl FnOnce(Restorer<'_>) -> T) -> Result<T> {
        let (mut wanted, mut lenders) = (Vec::new(), HashSet::new());
        for step in steps {
            wanted.push(&step.layer);
            wanted.extend(step.lenders.iter().filter(|lender| lenders.insert(lender.diff_id)));
        }
        staged::with_staged(&self.layers, &wanted, |incoming| {
            work(Restorer { layers: &self.layers, incoming, lenders: HashMap::new() })
        })
    }
}

pub struct Restorer<'a> {
    layers: &'a Layers,
    incoming: &'a mut Incoming,
    /// By diff ID. One layer often lends to several steps.
    lenders: HashMap<Digest, (Tree, StagingFile)>,
}

impl Restorer<'_> {
    /// `base` after the next step.
    pub fn restore(&mut self, base: &Snapshot, step: &StepLayer) -> Result<Snapshot> {
        let mut own = self.incoming.take()?;
        if step.lenders.is_empty() {
            return own.stack_on(base);
        }
        let mut trees = Vec::new();
        for lender in &step.lenders {
            if let Entry::Vacant(slot) = self.lenders.entry(lender.diff_id) {
                let staged = self.incoming.take()?;
                slot.insert((staged.applied_to(&Tree::default())?, staged.file));
                self.layers.adopt(lender)?;
            }
            trees.push(self.lenders[&lender.diff_id].0.clone());
        }
        own.archive.entries_mut().try_for_each(|(path, entry)| redeem(path, entry, &trees))?;
        // With their ids, folding need not read the files to know them again.
        let snapshots = &self.layers.snapshots;
        Ok(snapshots.write(base, &own.applied_to(base.tree())?, &*snapshots.content()?, true)?.snapshot)
    }
}

pub(crate) fn chain_of(layers: &[Layer]) -> Vec<Digest> {
    chain_ids(&Vec::from_iter(layers.iter().map(|layer| layer.diff_id)))
}
