//! Laying snapshots out again, as plain layers, for a mount that cannot take them as they are.
//!
//! One layer is laid out when it is packed, or was written by another engine. Many are flattened into one
//! when they pile up past what a mount takes. Both results are cache: they are made on demand, and may be evicted.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::format::{plain_bytes, write_plain};
use crate::mount::Mounter;
use crate::row::SnapshotRow;
use crate::{Format, Held, Record, Records, Result, Snapshot, SnapshotId, Snapshots};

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

/// `snapshot` itself, or a flattened one if it has more layers than `mounter` takes.
pub(crate) fn shallow(snapshots: &Snapshots, snapshot: &Snapshot, mounter: &dyn Mounter) -> Result<Snapshot> {
    let (Some(id), Some(max_lowers)) = (snapshot.id(), mounter.max_lowers()) else {
        return Ok(snapshot.clone());
    };
    let stack = snapshots.rows_from(Some(id), |row| row.stacks_on)?;
    if stack.len() <= max_lowers {
        return Ok(snapshot.clone());
    }
    // Half the limit leaves room for many more steps.
    let base = stack[stack.len() - max_lowers / 2].id;
    snapshots.open(Some(laid_out(snapshots, id, Some(base))?))
}

/// The directories that `mounter` stacks to show `top`, from the top down.
pub(crate) fn lowers(
    snapshots: &Snapshots,
    top: Option<SnapshotId>,
    mounter: &dyn Mounter,
) -> Result<Vec<PathBuf>> {
    let suits =
        |format| mounter.max_lowers().is_none() || [Format::Plain, mounter.format()].contains(&format);
    // A redirect names a path, so the layers above find the same files in either form.
    let directory = |row: SnapshotRow| {
        let id = if suits(row.format) { row.id } else { laid_out(snapshots, row.id, row.stacks_on)? };
        Ok(snapshots.0.data()?.directory(id).join("fs"))
    };
    snapshots.rows_from(top, |row| row.stacks_on)?.into_iter().map(directory).collect()
}

/// A snapshot with the tree of `id`, whose one plain layer lies on `base`.
fn laid_out(snapshots: &Snapshots, id: SnapshotId, base: Option<SnapshotId>) -> Result<SnapshotId> {
    let key = format!("{id} on {}", base.map_or_else(String::new, |base| base.to_string()));
    let records = Records(snapshots.0.clone());
    if let Some(known) = records.get::<Flattened>(&key)? {
        return Ok(known.snapshot);
    }
    let alone = snapshots.0.lease.lock(&key)?;
    if let Some(known) = records.get::<Flattened>(&key)? {
        return Ok(known.snapshot);
    }
    let (snapshot, content) = (snapshots.open(Some(id))?, snapshots.content()?);
    let changes = overply_tree::diff(snapshots.open(base)?.tree(), snapshot.tree())?;
    let pending = snapshots.0.pending_snapshot()?;
    write_plain(&pending, &changes, &*content, false)?;
    let row = SnapshotRow::new(pending.id, Some(id), Format::Plain, plain_bytes(&changes, &*content));
    snapshots.finish(pending, SnapshotRow { stacks_on: base, ..row }, snapshot.tree(), [])?;
    records.put_later(&key, &Flattened { snapshot: row.id })?;
    records.publish_then_release(alone);
    Ok(row.id)
}
