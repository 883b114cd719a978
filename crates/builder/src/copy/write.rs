//! Writing a copy's files into a snapshot: all of them, or only what differs from the last time.

use std::collections::HashMap;

use overply_store::{Snapshot, Written};
use overply_tree::{Change, Entry, LinkId, Totals, Tree, waypoints};

use super::select::Item;
use super::selection::Selection;
use crate::Result;
use crate::job::Job;
use crate::key::StepKey;
use crate::records::{PreviousRun, Snapshots};

/// What creating an entry costs, in bytes that could be copied in the same time.
const ENTRY_WEIGHT: u64 = 16 << 10;
/// A large COPY is a build's peak in memory, so it is written as several snapshots.
const PART_ENTRIES: u64 = 50_000;
/// Each is one more layer to mount.
const MOST_PARTS: u64 = 8;

pub(crate) struct Copied {
    pub snapshot: Snapshot,
    pub added: Totals,
    /// Whether most files are those that an earlier build wrote.
    pub is_delta: bool,
}

/// `target` is `before` with the selected files in it.
pub(crate) fn write(
    job: &Job<'_>,
    key: &StepKey,
    selection: &Selection<'_>,
    before: &Snapshot,
    target: Tree,
    previous: Option<&PreviousRun>,
) -> Result<Copied> {
    let (build, Selection { items, reader, .. }) = (job.build, selection);
    let snapshots = build.services.store.snapshots().for_purpose(job.fate.purpose());
    let write = |base: &Snapshot, changes| -> Result<Written> {
        let written = snapshots.write_changes(base, changes, reader, true)?;
        reader.confirm_all(&written)?;
        Ok(written)
    };
    let copied = |snapshot: Snapshot, whole, added, is_delta| {
        build.cache.save_previous_run(key, &PreviousRun { seen: vec![snapshot.id()], whole: Some(whole) })?;
        Ok(Copied { snapshot, added, is_delta })
    };
    let mut all = Totals::default();
    for Item { node, .. } in items {
        all += if node.entry.is_directory() { node.contents.totals() } else { node.totals() };
    }
    if let Some(whole) = previous.and_then(|run| run.whole).filter(|whole| whole.before == before.id()) {
        let base = snapshots.open(whole.after)?;
        let edits = overply_tree::diff(base.tree(), &target)?;
        let weight = |change: &Change| ENTRY_WEIGHT + change.entry().map_or(0, Entry::size);
        // Past half, starting afresh costs little more, and makes the next edit cheap again.
        if edits.iter().map(weight).sum::<u64>() < (all.entries * ENTRY_WEIGHT + all.bytes) / 2
            && keeps_links(&edits, before.tree(), &target)?
        {
            return copied(write(&base, edits)?.snapshot, whole, all, true);
        }
    }
    let stride = PART_ENTRIES.max(all.entries / MOST_PARTS);
    let trees = if all.entries > stride { waypoints(before.tree(), target, stride)? } else { vec![target] };
    let (mut snapshot, mut reached, mut added) = (before.clone(), before.tree().clone(), Totals::default());
    for tree in trees {
        let written = write(&snapshot, overply_tree::diff(&reached, &tree)?)?;
        added += written.added_to(&reached)?;
        (snapshot, reached) = (written.snapshot, tree);
    }
    let whole = Snapshots { before: before.id(), after: snapshot.id() };
    copied(snapshot, whole, added, false)
}

/// Names are one inode only if one snapshot writes them all, so `edits` may not write some of a group.
fn keeps_links(edits: &[Change], before: &Tree, target: &Tree) -> Result<bool> {
    let count_names = |changes: &[Change]| {
        let mut names: HashMap<LinkId, usize> = HashMap::new();
        for link in changes.iter().filter_map(|change| change.entry()?.link) {
            *names.entry(link).or_default() += 1;
        }
        names
    };
    let edited = count_names(edits);
    if edited.is_empty() {
        return Ok(true);
    }
    let all = count_names(&overply_tree::diff(before, target)?);
    Ok(edited.iter().all(|(link, names)| all.get(link) == Some(names)))
}
