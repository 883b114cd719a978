//! Arranging the layers of a build so that each byte ships once, in the layer of the step that made it.
//!
//! A tar cannot say "moved" or "new owner", so such a step's layer would repeat the bytes, and send them
//! again after every edit that reruns it. Folding writes them into the earlier layer instead, under their
//! later path and metadata, and leaves out what a later step deletes or replaces. After each step, the
//! layers so far unpack to that step's tree.

mod layer;
mod repeats;
mod worth;

use std::collections::HashMap;

use self::layer::Layer;
use self::repeats::Repeats;

use crate::diff::{diff_over_existing, diff_sharing};
use crate::{
    Change, ContentId, ContentReader, Entry, FileData, Kind, KnownFile, LinkId, Origins, Totals, Tree,
    TreeError, TreePath, diff,
};

/// A smaller change stays in its own layer, so that a few bytes never alter a large one.
pub const FOLD_THRESHOLD_BYTES: u64 = 1 << 20;

pub struct Folder<'a> {
    reader: &'a dyn ContentReader,
    threshold: u64,
    clamp_mtime: i64,
    layers: Vec<Layer>,
    /// The last layer that deletes a path, or changes whether it is a directory. That would hide or break
    /// anything that a layer up to it put there or beneath.
    barriers: HashMap<TreePath, usize>,
    /// The tree beneath each layer.
    below: Vec<Tree>,
    settled: usize,
}

impl<'a> Folder<'a> {
    /// `threshold` is normally [`FOLD_THRESHOLD_BYTES`], and `u64::MAX` leaves each layer as its step made it.
    /// `clamp_mtime` is the one that the tars will get.
    pub fn new(reader: &'a dyn ContentReader, threshold: u64, clamp_mtime: Option<i64>) -> Self {
        let (layers, barriers, below) = Default::default();
        Self {
            reader,
            threshold,
            clamp_mtime: clamp_mtime.unwrap_or(i64::MAX),
            layers,
            barriers,
            below,
            settled: 0,
        }
    }

    /// Adds the layer of the next step. `look` sees it as the step made it.
    pub fn add(
        &mut self,
        before: &Tree,
        after: &Tree,
        look: impl FnOnce(&[Change]),
    ) -> Result<(), TreeError> {
        let (replacing, repeats) = self.replacing(self.below.first().unwrap_or(before), before, after)?;
        let taken = self.take_hidden(before, replacing)?;
        let origins = Origins::new(&taken, self.reader);
        let changes = diff_sharing(before, after, &|path| Some(origins.at(path)?.path.clone()))?;
        let mut layer = Layer { changes, is_folded: false };
        look(&layer.changes);
        layer.is_folded = repeats.remove_from(&mut layer.changes);
        if !taken.is_empty() {
            let targets = self.targets(&mut layer, origins)?;
            drop(taken);
            self.fold(&mut layer, &targets);
        }
        self.layers.push(layer);
        self.below.push(before.clone());
        Ok(())
    }

    /// How many steps it took until the layers were as they stay: the steps after them altered no earlier layer.
    pub fn settled(&self) -> usize {
        self.settled
    }

    /// The layer that [`Folder::add`] would give a step, if it is certain to alter no earlier one, whatever
    /// those hold. `base` is the tree beneath the first.
    pub fn lone_layer(
        &self,
        base: &Tree,
        before: &Tree,
        after: &Tree,
    ) -> Result<Option<Vec<Change>>, TreeError> {
        let ((replacing, repeats), mut hidden_bytes) = (self.replacing(base, before, after)?, 0u64);
        for change in &replacing {
            let Some(old) = before.get(change.path())? else { continue };
            if !(old.entry.is_directory() && change.entry().is_some_and(Entry::is_directory)) {
                let Totals { entries, bytes, .. } = old.totals();
                hidden_bytes =
                    hidden_bytes.saturating_add(bytes).saturating_add(entries * worth::HEADER_BYTES);
            }
        }
        if hidden_bytes >= self.threshold {
            return Ok(None);
        }
        let mut changes = diff(before, after)?;
        repeats.remove_from(&mut changes);
        Ok(Some(changes))
    }

    /// The changes that may hide something, and those that were left out of them because they do not.
    fn replacing(
        &self,
        base: &Tree,
        before: &Tree,
        after: &Tree,
    ) -> Result<(Vec<Change>, Repeats), TreeError> {
        if self.threshold == u64::MAX {
            return Ok(Default::default());
        }
        let mut changes = diff_over_existing(before, after)?;
        let repeats = Repeats::find(&changes, before, base, self.clamp_mtime, self.reader)?;
        repeats.remove_from(&mut changes);
        Ok((changes, repeats))
    }

    /// Each step's layer, and whether it differs from what the step did.
    pub fn finish(self) -> Vec<(Vec<Change>, bool)> {
        self.layers.into_iter().map(|layer| (layer.changes, layer.is_folded)).collect()
    }

    fn time(&self, entry: &Entry) -> i64 {
        entry.meta.mtime.seconds.min(self.clamp_mtime)
    }

    /// Takes what the step hides out of the earlier layers, where that pays, and gives the files among it.
    fn take_hidden(&mut self, before: &Tree, changes: Vec<Change>) -> Result<Vec<KnownFile>, TreeError> {
        self.note_barriers(before, &changes)?;
        let mut taken = Vec::new();
        for position in 0..self.layers.len() {
            let (layer, mut hidden) = (&self.layers[position], Vec::new());
            for change in &changes {
                let is_directory = change.entry().is_some_and(Entry::is_directory);
                for found in layer.subtree(change.path()).take(if is_directory { 1 } else { usize::MAX }) {
                    if layer.changes[found].entry().is_some_and(|entry| !entry.is_directory()) {
                        hidden.resize(layer.changes.len(), false);
                        hidden[found] = true;
                    }
                }
            }
            if !hidden.is_empty() {
                let dropped = worth::worth_dropping(&layer.changes, &hidden, self.threshold);
                if dropped.contains(&true) {
                    self.drop_from(position, &dropped, &mut taken)?;
                    self.settled = self.layers.len() + 1;
                }
            }
        }
        Ok(taken)
    }

    fn note_barriers(&mut self, before: &Tree, changes: &[Change]) -> Result<(), TreeError> {
        for change in changes {
            let was_directory = before.get(change.path())?.map(|node| node.entry.is_directory());
            if was_directory.is_some() && was_directory != change.entry().map(Entry::is_directory) {
                self.barriers.insert(change.path().clone(), self.layers.len());
            }
        }
        Ok(())
    }

    fn drop_from(
        &mut self,
        position: usize,
        dropped: &[bool],
        taken: &mut Vec<KnownFile>,
    ) -> Result<(), TreeError> {
        let (mut changes, mut flags) = (std::mem::take(&mut self.layers[position].changes), dropped.iter());
        let mut deletions = Vec::new();
        for change in changes.extract_if(.., |_| flags.next() == Some(&true)) {
            let Change::Put { path, entry } = change else { continue };
            // The entry hid a directory, which a later directory must not merge with.
            if self.barriers.contains_key(&path)
                && self.below[position].get(&path)?.is_some_and(|old| old.entry.is_directory())
            {
                deletions.push(Change::Delete { path: path.clone() });
            }
            let time = self.time(&entry);
            if let Kind::File(file @ FileData { size: 1.., .. }) = entry.kind {
                taken.push(KnownFile { layer: position, path, file, time });
            }
        }
        changes.shrink_to_fit();
        let layer = &mut self.layers[position];
        (layer.changes, layer.is_folded) = (changes, true);
        if !deletions.is_empty() {
            layer.changes.append(&mut deletions);
            layer.sort();
        }
        Ok(())
    }

    /// For each change of `layer`, the layer that its bytes came from, if it can go there.
    fn targets(&self, layer: &mut Layer, mut origins: Origins<'_>) -> Result<Vec<Option<usize>>, TreeError> {
        let mut targets = Vec::with_capacity(layer.changes.len());
        // The names of one inode go together or not at all, and are known by the first.
        let mut groups: HashMap<LinkId, (Option<usize>, LinkId)> = HashMap::new();
        for change in &layer.changes {
            let mut target = None;
            if let Change::Put { path, entry: entry @ Entry { kind: Kind::File(file), .. } } = change {
                let origin = origins.of(path, file, self.time(entry));
                let origin = origin.map_err(|source| TreeError::Unreadable(source.into()))?;
                target = origin.map(|origin| origin.layer).filter(|&target| self.would_show(path, target));
                if let Some(link) = entry.link {
                    let group = groups.entry(link).or_insert_with(|| (target, self.link_id(path)));
                    group.0 = group.0.filter(|_| group.0 == target);
                }
            }
            targets.push(target);
        }

        for (change, target) in layer.changes.iter_mut().zip(&mut targets) {
            if let Change::Put { entry, .. } = change
                && let Some(&(of_group, id)) = entry.link.and_then(|link| groups.get(&link))
            {
                (*target, entry.link) = (of_group, of_group.map(|_| id).or(entry.link));
            }
        }
        Ok(targets)
    }

    fn fold(&mut self, layer: &mut Layer, targets: &[Option<usize>]) {
        let mut moved: Vec<Vec<Change>> = vec![Vec::new(); self.layers.len()];
        let mut staying = Vec::new();
        // From the end, so that one list shrinks as the others grow.
        for part in targets.rchunks(4096) {
            let changes = layer.changes.drain(layer.changes.len() - part.len()..);
            for (change, target) in changes.zip(part).rev() {
                target.map_or(&mut staying, |target| &mut moved[target]).push(change);
            }
            layer.changes.shrink_to_fit();
        }
        staying.reverse();
        layer.changes = staying;
        for (earlier, mut files) in self.layers.iter_mut().zip(moved).filter(|(_, files)| !files.is_empty()) {
            files.reverse();
            earlier.add(files);
            layer.is_folded = true;
        }
    }

    /// Whether a file at `path` in the layer `target` is still there after all the layers above it.
    fn would_show(&self, path: &TreePath, target: usize) -> bool {
        let mut way = std::iter::successors(Some(path.clone()), TreePath::parent);
        !way.any(|part| self.barriers.get(&part).is_some_and(|&last| last >= target))
            && self.layers[target + 1..].iter().all(|later| later.find(path).is_none())
    }

    /// The same in every build, and apart from the groups that the earlier layer has.
    fn link_id(&self, first_name: &TreePath) -> LinkId {
        let hash = ContentId::of(first_name.as_bytes()).0;
        LinkId(u64::from_le_bytes(hash.first_chunk().copied().unwrap_or_default()))
            .within(self.layers.len() as u64)
    }
}
