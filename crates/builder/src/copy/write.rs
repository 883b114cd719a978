//! Writing a copy's files into a snapshot: all of them, or only what differs from the last time.

use std::collections::HashMap;

use overply_store::{Snapshot, Written};
use overply_tree::{Change, Entry, LinkId, Totals, Tree};

use super::select::Item;
use super::selection::Selection;
use crate::Result;
use crate::job::Job;
use crate::key::StepKey;
use crate::records::{PreviousRun, Snapshots};

/// What creating an entry costs, in bytes that could be copied in the same time.
const ENTRY_WEIGHT: u64 = 16 << 10;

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
    let copied = |written: Written, whole, added, is_delta| {
        reader.confirm_all(&written)?;
        let run = PreviousRun { seen: vec![written.snapshot.id()], whole: Some(whole) };
        build.cache.save_previous_run(key, &run)?;
        Ok(Copied { snapshot: written.snapshot, added, is_delta })
    };
    if let Some(whole) = previous.and_then(|run| run.whole).filter(|whole| whole.before == before.id()) {
        let (base, mut all) = (snapshots.open(whole.after)?, Totals::default());
        for Item { node, .. } in items {
            all += if node.entry.is_directory() { node.contents.totals() } else { node.totals() };
        }
        let edits = overply_tree::diff(base.tree(), &target)?;
        let weight = |change: &Change| ENTRY_WEIGHT + change.entry().map_or(0, Entry::size);
        // Past half, starting afresh costs little more, and makes the next edit cheap again.
        if edits.iter().map(weight).sum::<u64>() < (all.entries * ENTRY_WEIGHT + all.bytes) / 2
            && keeps_links(&edits, before.tree(), &target)?
        {
            return copied(snapshots.write_changes(&base, edits, reader, true)?, whole, all, true);
        }
    }
    let changes = overply_tree::diff(before.tree(), &target)?;
    // A large COPY is a build's peak in memory.
    drop(target);
    let written = snapshots.write_changes(before, changes, reader, true)?;
    let whole = Snapshots { before: before.id(), after: written.snapshot.id() };
    let added = written.added_to(before.tree())?;
    copied(written, whole, added, false)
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
