//! Stacks the layers, and judges each file when it loses its last name.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound::{Excluded, Included};

use overply_image::layer::AUFS_LINKS;
use overply_packages::cache_holding;
use overply_tree::TreePath;

use super::caches;
use super::file::{Cause, Death, StoredFile};
use super::scan::{Layer, Written};

pub(super) struct Replayed {
    /// In the order of the layers.
    pub files: Vec<StoredFile>,
    /// Every name of the final filesystem but the directories; `Some` for a regular file.
    pub visible: BTreeMap<Name, Option<u32>>,
}

/// A path in plain byte order, which is several times quicker to compare than a tree's order.
#[derive(PartialEq, Eq)]
pub(super) struct Name(pub TreePath);

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.as_bytes().cmp(other.0.as_bytes())
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Borrow<[u8]> for Name {
    fn borrow(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

#[derive(Default)]
struct Replay {
    files: Vec<StoredFile>,
    visible: BTreeMap<Name, Option<u32>>,
    /// How many visible names each file has.
    names: Vec<u32>,
    /// The files that the current layer has hidden, each with its last name.
    hidden: Vec<(u32, TreePath)>,
    /// Files that are not yet known as the new place of an earlier one, by content.
    unclaimed: BTreeSet<([u8; 16], u32)>,
}

/// `argv` is what a container of the image runs.
pub(super) fn replay(layers: Vec<Layer>, argv: &[String]) -> Replayed {
    let linked: HashSet<Vec<u8>> = layers.iter().flat_map(|layer| layer.linked_caches.clone()).collect();
    let mut replay = Replay::default();
    for (position, layer) in layers.into_iter().enumerate() {
        replay.apply(layer);
        replay.judge_hidden(position as u32);
    }
    let Replay { mut files, visible, unclaimed, .. } = replay;
    drop(unclaimed);
    // First, so that a cache's copy of a file never counts as the original.
    caches::mark(&mut files, visible.iter().filter_map(|(name, id)| Some((&name.0, (*id)?))), &linked, argv);
    mark_duplicates(&mut files);
    Replayed { files, visible }
}

impl Replay {
    fn apply(&mut self, layer: Layer) {
        // Markers affect only the layers below, wherever they stand. At the root, an opaque one does nothing.
        for path in layer.whiteouts.iter().chain(layer.opaque.iter().filter(|path| !path.is_root())) {
            self.remove_name(path);
            self.remove_beneath(path);
        }
        let mut next = self.files.len() as u32;
        self.unclaimed.extend(layer.files.iter().zip(next..).map(|(file, id)| (file.hash, id)));
        self.files.extend(layer.files);
        self.names.resize(self.files.len(), 0);
        for (path, written) in layer.entries {
            let file = match written {
                Written::Directory => {
                    self.remove_name(&path);
                    continue;
                }
                Written::File => {
                    next += 1;
                    Some(next - 1)
                }
                Written::HardLink(target) => self.visible.get(target.as_bytes()).copied().flatten(),
                Written::Other => None,
            };
            if let Some(id) = file {
                self.names[id as usize] += 1;
            }
            self.remove_beneath(&path);
            let old = self.visible.insert(Name(path.clone()), file);
            self.release(old.flatten(), &path);
        }
        self.remove_beneath(&TreePath::new(AUFS_LINKS));
    }

    fn remove_beneath(&mut self, directory: &TreePath) {
        // `0` is the byte after the slash.
        let [start, end] = [b"/", b"0"].map(|next| [directory.as_bytes(), next].concat());
        let beneath = self.visible.range::<[u8], _>((Included(&start[..]), Excluded(&end[..])));
        for path in beneath.map(|(name, _)| name.0.clone()).collect::<Vec<_>>() {
            self.remove_name(&path);
        }
    }

    fn remove_name(&mut self, path: &TreePath) {
        let old = self.visible.remove(path.as_bytes());
        self.release(old.flatten(), path);
    }

    fn release(&mut self, file: Option<u32>, name: &TreePath) {
        let Some(id) = file else { return };
        self.names[id as usize] -= 1;
        if self.names[id as usize] == 0 {
            self.hidden.push((id, name.clone()));
        }
    }

    fn judge_hidden(&mut self, by: u32) {
        let mut changed = Vec::new();
        // A file that took the same name with the same content cannot also be where another one went.
        for (id, name) in std::mem::take(&mut self.hidden) {
            let file = &self.files[id as usize];
            let successor = self.visible.get(name.as_bytes()).copied();
            match successor.flatten().map(|copy| (copy, &self.files[copy as usize])) {
                Some((copy, new)) if new.hash == file.hash => {
                    let cause = if new.attributes == file.attributes {
                        Cause::Duplicated
                    } else {
                        Cause::MetadataOnly
                    };
                    self.unclaimed.remove(&(file.hash, copy));
                    self.files[id as usize].death = Some(Death { cause, by, copy: Some(copy) });
                }
                _ => {
                    changed.push((id, if successor.is_some() { Cause::Overwritten } else { Cause::Deleted }))
                }
            }
        }
        // A copy that has lost its own names is no longer a place that anything moves to.
        for &(id, _) in &changed {
            self.unclaimed.remove(&(self.files[id as usize].hash, id));
        }
        for (id, cause) in changed {
            let copy = self.claim_later_copy(id);
            let cause = if copy.is_some() { Cause::Moved } else { cause };
            self.files[id as usize].death = Some(Death { cause, by, copy });
        }
    }

    fn claim_later_copy(&mut self, id: u32) -> Option<u32> {
        // All empty files are alike, so nothing shows that one was moved. What a cache held was installed, not moved.
        let may_have_moved =
            |file: &&StoredFile| file.size > 0 && cache_holding(file.path.as_bytes()).is_none();
        let &StoredFile { hash, layer, .. } = Some(&self.files[id as usize]).filter(may_have_moved)?;
        let first_later = self.files.partition_point(|file| file.layer <= layer) as u32;
        let &(_, copy) = self.unclaimed.range((hash, first_later)..=(hash, u32::MAX)).next()?;
        self.unclaimed.remove(&(hash, copy));
        Some(copy)
    }
}

/// Of the visible files with one content, the earliest is live.
fn mark_duplicates(files: &mut [StoredFile]) {
    let mut originals = HashMap::new();
    for (file, id) in files.iter_mut().zip(0..).filter(|(file, _)| file.death.is_none() && file.size > 0) {
        let original = *originals.entry(file.hash).or_insert(id);
        if original != id {
            file.death = Some(Death { cause: Cause::Duplicated, by: file.layer, copy: Some(original) });
        }
    }
}
