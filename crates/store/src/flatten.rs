//! Flattened snapshots: the same tree, laid out again for an engine that cannot mount the original.
//!
//! That happens when one store is used with several engines, and when layers pile up past what
//! one mount takes.

use serde::{Deserialize, Serialize};

use crate::format::{plain_bytes, write_plain};
use crate::mount::mounter;
use crate::row::SnapshotRow;
use crate::{Engine, Format, Held, Record, Records, Result, Snapshot, SnapshotId, Snapshots};

#[derive(Serialize, Deserialize)]
struct Flattened {
    snapshot: SnapshotId,
}

impl Record for Flattened {
    const KIND: &'static str = "twin";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        vec![Held::Snapshot(self.snapshot)]
    }
}

/// `snapshot` itself if `engine` can mount it, or else a flattened one.
pub(crate) fn mountable(
    snapshots: &Snapshots,
    records: &Records,
    snapshot: &Snapshot,
    engine: Engine,
) -> Result<Snapshot> {
    let mounter = mounter(engine);
    let (Some(id), Some(max_lowers)) = (snapshot.id(), mounter.max_lowers()) else {
        return Ok(snapshot.clone());
    };
    let stack = snapshots.rows_from(Some(id), |row| row.stacks_on)?;
    let suits = |row: &&SnapshotRow| [Format::Plain, mounter.format()].contains(&row.format);
    let usable = stack.iter().rev().take_while(suits).count();
    if usable == stack.len() && usable <= max_lowers {
        return Ok(snapshot.clone());
    }
    let key = format!("{id} {engine}");
    if let Some(known) = records.get::<Flattened>(&key)? {
        return snapshots.open(Some(known.snapshot));
    }
    // Half the limit leaves room for many more steps.
    let reused = usable.min(max_lowers / 2);
    let base = snapshots.open(stack.get(stack.len() - reused).map(|row| row.id))?;
    let changes = overply_tree::diff(base.tree(), snapshot.tree())?;
    let pending = snapshots.0.pending_snapshot()?;
    let content = snapshots.content()?;
    write_plain(&pending, &changes, &*content, false)?;
    let row = SnapshotRow::new(pending.id, Some(id), Format::Plain, plain_bytes(&changes, &*content));
    let flattened =
        snapshots.finish(pending, SnapshotRow { stacks_on: base.id(), ..row }, snapshot.tree(), [])?;
    records.put_later(&key, &Flattened { snapshot: row.id })?;
    Ok(flattened)
}
