//! Which of the entries that a step hides are worth taking out of an earlier layer.
//!
//! That changes the layer's digest, so a few bytes must never decide it. A file or a subtree goes if the
//! step hides at least the threshold in it, not counting parts that go by themselves. So a small deletion
//! beside a large one stays in its own layer. The root is no subtree, except for the files directly in it.

use std::collections::HashSet;

use crate::{Change, TreePath};

/// What a tar spends on an entry besides its data.
pub(super) const HEADER_BYTES: u64 = 512;

#[derive(Default)]
struct Subtree {
    path: TreePath,
    start: usize,
    hidden_bytes: u64,
    /// Of those, the ones that no part of it has made worth it.
    unclaimed_bytes: u64,
    has_live_file: bool,
}

/// `hidden` and the result have a flag for each of `changes`. Directories always stay, because a layer
/// in between may delete from them.
pub(super) fn worth_dropping(changes: &[Change], hidden: &[bool], threshold: u64) -> Vec<bool> {
    // Linked data counts once, and only when all its names are hidden.
    let live = changes.iter().zip(hidden).filter(|(_, is_hidden)| !**is_hidden);
    let mut counted: HashSet<_> = live.filter_map(|(change, _)| change.entry()?.link).collect();
    let mut dropped = vec![false; changes.len()];
    let mut open: Vec<Subtree> = Vec::new();
    let (mut in_root, mut root_bytes) = (Vec::new(), 0);
    for position in 0..=changes.len() {
        let change = changes.get(position);
        while let Some(mut ended) =
            open.pop_if(|tree| !change.is_some_and(|change| change.path().starts_with(&tree.path)))
        {
            if ended.unclaimed_bytes >= threshold || (!ended.has_live_file && ended.hidden_bytes >= threshold)
            {
                dropped[ended.start..position].copy_from_slice(&hidden[ended.start..position]);
                ended.unclaimed_bytes = 0;
            }
            if let Some(parent) = open.last_mut() {
                parent.hidden_bytes += ended.hidden_bytes;
                parent.unclaimed_bytes += ended.unclaimed_bytes;
                parent.has_live_file |= ended.has_live_file;
            } else if hidden[ended.start] {
                in_root.push(ended.start);
                root_bytes += ended.unclaimed_bytes;
            }
        }
        let Some(Change::Put { path, entry }) = change else { continue };
        let mut subtree = Subtree { path: path.clone(), start: position, ..Subtree::default() };
        if hidden[position] {
            let has_data = entry.link.is_none_or(|link| counted.insert(link));
            subtree.hidden_bytes = HEADER_BYTES + if has_data { entry.size() } else { 0 };
            subtree.unclaimed_bytes = subtree.hidden_bytes;
        } else {
            subtree.has_live_file = entry.file().is_some();
        }
        open.push(subtree);
    }
    if root_bytes >= threshold {
        in_root.into_iter().for_each(|position| dropped[position] = true);
    }
    dropped
}
