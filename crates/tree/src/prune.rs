//! Leaving dead bytes out of a run of layers without changing the filesystem that they give.

use std::collections::{HashMap, HashSet};

use crate::diff::diff_over_existing;
use crate::{Change, Entry, LinkId, Tree, TreeError, TreePath, diff};

/// A layer is rewritten only when its dead weight reaches this, and a twentieth of the layer.
/// Below that it is worth more as it is, shared with other images in a registry.
pub const PRUNE_THRESHOLD_BYTES: u64 = 1 << 20;
const PRUNE_THRESHOLD_DIVISOR: u64 = 20;

/// What a tar spends on an entry besides its data.
const HEADER_BYTES: u64 = 512;

/// Drops from each layer of a run the entries that a later one replaces or deletes. It takes the layers
/// one at a time, so that dead entries never pile up in memory.
pub struct Pruner<'a> {
    steps: &'a [(Tree, Tree)],
    threshold: u64,
    overwritten: HashMap<TreePath, Overwritten>,
}

/// Positions of the last layers that do something to a path; zero stands for none too.
#[derive(Clone, Copy, Default)]
struct Overwritten {
    replaced: usize,
    /// With all that lay beneath it.
    hidden: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Live,
    /// Replaced or deleted by name.
    Replaced,
    /// Beneath a directory that is replaced or deleted.
    Buried,
}

impl<'a> Pruner<'a> {
    /// `steps` has the trees before and after each layer. `threshold` is normally [`PRUNE_THRESHOLD_BYTES`].
    pub fn new(steps: &'a [(Tree, Tree)], threshold: u64) -> Result<Self, TreeError> {
        let mut overwritten: HashMap<TreePath, Overwritten> = HashMap::new();
        for (position, (before, after)) in steps.iter().enumerate().skip(1) {
            for change in diff_over_existing(before, after)? {
                let last = overwritten.entry(change.path().clone()).or_default();
                last.replaced = position;
                if !change.entry().is_some_and(Entry::is_directory) {
                    last.hidden = position;
                }
            }
        }
        Ok(Self { steps, threshold, overwritten })
    }

    /// `layer` is the difference of the trees at `position`.
    pub fn prune(&self, position: usize, layer: Vec<Change>) -> Result<Vec<Change>, TreeError> {
        let fates = self.fates(position, &layer);
        let (dead_bytes, all_bytes) = weigh(&layer, &fates);
        if dead_bytes < self.threshold.max(1) || dead_bytes < all_bytes / PRUNE_THRESHOLD_DIVISOR {
            return Ok(layer);
        }
        without_dead(layer, &fates, &self.steps[position].0)
    }

    fn fates(&self, position: usize, layer: &[Change]) -> Vec<Fate> {
        let mut doomed: Option<&TreePath> = None;
        let mut fates = Vec::with_capacity(layer.len());
        for change in layer {
            let path = change.path();
            fates.push(match (change.entry(), self.overwritten.get(path)) {
                _ if doomed.is_some_and(|directory| path.starts_with(directory)) => Fate::Buried,
                // The directory itself stays, so that the later whiteout has something to remove.
                (Some(entry), Some(last)) if entry.is_directory() && last.hidden > position => {
                    doomed = Some(path);
                    Fate::Live
                }
                (Some(entry), Some(last)) if !entry.is_directory() && last.replaced > position => {
                    Fate::Replaced
                }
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
