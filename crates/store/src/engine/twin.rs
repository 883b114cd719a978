//! Twins: the same tree, laid out again for an engine that cannot mount the original.
//!
//! That happens when one store is used with several engines, and when layers pile up past what
//! one mount takes.

use serde::{Deserialize, Serialize};

use super::Engine;
use super::kernel::MAX_LOWER_LAYERS;
use crate::snapshot::{Format, SnapshotRow};
use crate::write::{plain_bytes, write_plain};
use crate::{Held, Record, Result, Snapshot, SnapshotId, Store};

#[derive(Serialize, Deserialize)]
struct Twin {
    snapshot: SnapshotId,
}

impl Record for Twin {
    const KIND: &'static str = "twin";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        vec![Held::Snapshot(self.snapshot)]
    }
}

/// `snapshot` itself if `engine` can mount it, or else its twin.
pub(crate) fn mountable(store: &Store, snapshot: &Snapshot, engine: Engine) -> Result<Snapshot> {
    let Some(id) = snapshot.id().filter(|_| engine != Engine::Fuse) else { return Ok(snapshot.clone()) };
    let stack = store.rows_from(Some(id), |row| row.stacks_on)?;
    let suits = |row: &&SnapshotRow| row.format == Format::Plain || row.format == engine.format();
    let usable = stack.iter().rev().take_while(suits).count();
    if usable == stack.len() && usable <= MAX_LOWER_LAYERS {
        return Ok(snapshot.clone());
    }
    let key = format!("{id} {engine}");
    if let Some(twin) = store.get::<Twin>(&key)? {
        return store.snapshot(Some(twin.snapshot));
    }
    // Half the limit leaves room for many more steps.
    let reused = usable.min(MAX_LOWER_LAYERS / 2);
    let base = store.snapshot(stack.get(stack.len() - reused).map(|row| row.id))?;
    let changes = overply_tree::diff(base.tree(), snapshot.tree())?;
    let draft = store.draft()?;
    write_plain(&draft, &changes, &*store.content()?, false)?;
    let bytes = plain_bytes(&changes);
    let row =
        SnapshotRow { id: draft.id, parent: Some(id), stacks_on: base.id(), format: Format::Plain, bytes };
    let twin = store.finish_snapshot(draft, row, snapshot.tree(), [])?;
    store.put_later(&key, &Twin { snapshot: row.id })?;
    Ok(twin)
}
