//! Leaving dead bytes out of a run of layers without changing the filesystem that they give.

use std::collections::{HashMap, HashSet};

use crate::{Change, LinkId, Tree, TreeError, TreePath, diff};

/// A layer is rewritten only when its dead weight reaches this, and a twentieth of the layer.
/// Below that it is worth more as it is, shared with other images in a registry.
pub const PRUNE_THRESHOLD_BYTES: u64 = 1 << 20;
const PRUNE_THRESHOLD_DIVISOR: u64 = 20;

/// What a tar spends on an entry besides its data.
const HEADER_BYTES: u64 = 512;

/// Drops from `layers` the entries that a later one replaces or deletes. `below[i]` is the tree
/// under `layers[i]`, and `threshold` is normally [`PRUNE_THRESHOLD_BYTES`]. Gives the bytes saved.
pub fn prune(layers: &mut [Vec<Change>], below: &[Tree], threshold: u64) -> Result<u64, TreeError> {
    let mut later = Later::default();
    let mut saved = 0;
    for (position, (layer, below)) in layers.iter_mut().zip(below).enumerate().rev() {
        let dead = later.dead_entries(layer);
        if position > 0 {
            later.note(layer);
        }
        let (dead_bytes, all_bytes) = weigh(layer, &dead);
        if dead_bytes >= threshold.max(1) && dead_bytes >= all_bytes / PRUNE_THRESHOLD_DIVISOR {
            *layer = without_dead(std::mem::take(layer), &dead, below)?;
            saved += dead_bytes;
        }
    }
    Ok(saved)
}

/// The paths that later layers write, and whether they also hide what lay beneath.
#[derive(Default)]
struct Later(HashMap<TreePath, bool>);

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Live,
    /// Replaced or deleted by name.
    Replaced,
    /// Beneath a directory that is replaced or deleted.
    Buried,
}

impl Later {
    fn note(&mut self, layer: &[Change]) {
        for change in layer {
            let hides = !change.entry().is_some_and(|entry| entry.is_directory());
            *self.0.entry(change.path().clone()).or_default() |= hides;
        }
    }

    fn dead_entries(&self, layer: &[Change]) -> Vec<Fate> {
        let mut doomed: Option<&TreePath> = None;
        let mut fates = Vec::with_capacity(layer.len());
        for change in layer {
            let path = change.path();
            fates.push(match (change.entry(), self.0.get(path)) {
                _ if doomed.is_some_and(|directory| path.starts_with(directory)) => Fate::Buried,
                // The directory itself stays, so that the later whiteout has something to remove.
                (Some(entry), Some(true)) if entry.is_directory() => {
                    doomed = Some(path);
                    Fate::Live
                }
                (Some(entry), Some(_)) if !entry.is_directory() => Fate::Replaced,
                _ => Fate::Live,
            });
        }
        fates
    }
}

/// The dead bytes and all bytes of a layer. Linked data is dead only when all its names are.
fn weigh(layer: &[Change], fates: &[Fate]) -> (u64, u64) {
    let (mut live, mut all) = (0, 0);
    let (mut live_links, mut all_links) = (HashSet::<LinkId>::new(), HashSet::<LinkId>::new());
    for (change, fate) in layer.iter().zip(fates) {
        let Some(entry) = change.entry().filter(|entry| !entry.is_directory()) else { continue };
        let weight = |seen: &mut HashSet<LinkId>| {
            HEADER_BYTES + if entry.link.is_none_or(|link| seen.insert(link)) { entry.size() } else { 0 }
        };
        all += weight(&mut all_links);
        if *fate == Fate::Live {
            live += weight(&mut live_links);
        }
    }
    (all - live, all)
}

/// Directories stay, because a layer in between may name them as parents or delete from them.
fn without_dead(layer: Vec<Change>, fates: &[Fate], below: &Tree) -> Result<Vec<Change>, TreeError> {
    let mut kept = Vec::new();
    let mut needs_sorting = false;
    for (change, fate) in layer.into_iter().zip(fates) {
        if *fate == Fate::Live || change.entry().is_none_or(|entry| entry.is_directory()) {
            kept.push(change);
        } else if below.get(change.path())?.is_some_and(|old| old.entry.is_directory()) {
            // The entry hid a directory, which a later directory must not merge with.
            kept.push(Change::Delete { path: change.path().clone() });
            needs_sorting = true;
        }
    }
    if needs_sorting {
        kept.sort_by_cached_key(|change| match change {
            Change::Delete { path } => (path.parent().unwrap_or_default(), path.name().to_vec()),
            Change::Put { path, .. } => (path.clone(), Vec::new()),
        });
    }
    Ok(kept)
}

/// One layer with the effect of all `layers` on `base`.
pub fn squash(base: &Tree, layers: Vec<Vec<Change>>) -> Result<Vec<Change>, TreeError> {
    let mut tree = base.clone();
    for (position, mut layer) in layers.into_iter().enumerate() {
        for change in &mut layer {
            // Names are one inode only where one layer wrote them together.
            if let Change::Put { entry, .. } = change {
                entry.link = entry.link.map(|link| link.within(position as u64));
            }
        }
        tree.apply(&layer)?;
    }
    diff(base, &tree)
}
