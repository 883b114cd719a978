//! What is in a container's writable layer, and what it really costs.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use overply_runtime::MTAB;
use overply_store::{Format, Writable};
use overply_tree::{Cause, Effect, Extent, FileData, Kind, LayerId, Node, Placement, Tree, TreePath};

use crate::{Container, Containers, Result};

pub struct Difference {
    pub effect: Effect,
    pub is_directory: bool,
    /// The data that the layer alone holds for it. Blocks shared with the image do not count.
    pub disk_bytes: u64,
    /// For a regular file, its data, and the data that the image has at its path.
    pub data: Option<(FileData, Option<FileData>)>,
}

impl Containers<'_> {
    /// Sorted by path.
    pub fn diff(&self, container: &Container) -> Result<Vec<Difference>> {
        let layer = self.store.writables().open(container.layer)?;
        let (tree, effects) = changes(container, &layer)?;
        let mut meter = Meter {
            layer: &layer,
            files: overply_disk::open_directory(&layer.files())?,
            links: HashSet::new(),
        };
        let describe = |effect: Effect| {
            let node = match &effect.cause {
                Cause::Deleted { was } => layer.parent().tree().get(was)?,
                _ => tree.get(&effect.path)?,
            };
            let disk_bytes = match (&effect.cause, node) {
                (Cause::Added | Cause::CopiedUp, Some(node)) => meter.own_bytes(node),
                _ => 0,
            };
            // An engine that copies blocks counts only those, but the size shown is the file's.
            let bytes = match (&effect.cause, node) {
                (Cause::CopiedUp, Some(node)) => node.entry.size(),
                _ => effect.bytes,
            };
            let data = |node: Option<&Arc<Node>>| node.and_then(|node| node.entry.file().cloned());
            Ok(Difference {
                data: data(node).zip(Some(data(layer.parent().tree().get(&effect.path)?))),
                is_directory: node.is_some_and(|node| node.entry.is_directory()),
                disk_bytes,
                effect: Effect { bytes, ..effect },
            })
        };
        effects.into_iter().map(describe).collect()
    }
}

/// The container's files and how they came about, without the mount points that exist only while it runs.
pub(crate) fn changes(container: &Container, layer: &Writable) -> Result<(Tree, Vec<Effect>)> {
    let (mut tree, mut effects) = layer.changes()?;
    if container.state.finished().is_none() {
        let targets = container.mounts.iter().map(|mount| mount.target.as_str());
        let resolved = overply_runtime::own_mount_points()
            .chain(targets)
            .map(|target| tree.resolve(&TreePath::new(target)).ok());
        let (mtab, usual) = (TreePath::new(MTAB.0), Kind::Symlink(MTAB.1.as_bytes().into()));
        let mtab = tree.get(&mtab)?.is_some_and(|node| node.entry.kind == usual).then_some(mtab);
        for mut next in resolved.chain([mtab]).collect::<Vec<_>>() {
            while let Some(path) = next {
                let is_empty = |node: &Node| node.entry.size() == 0 && node.contents.totals().entries == 0;
                if layer.parent().tree().get(&path)?.is_some()
                    || !tree.get(&path)?.is_some_and(|node| is_empty(node))
                {
                    break;
                }
                tree.remove(&path)?;
                effects.retain(|effect| effect.path != path);
                next = path.parent();
            }
        }
    }
    Ok((tree, effects))
}

struct Meter<'a> {
    layer: &'a Writable,
    files: OwnedFd,
    /// Hard links that have been counted.
    links: HashSet<overply_tree::LinkId>,
}

impl Meter<'_> {
    fn own_bytes(&mut self, node: &Node) -> u64 {
        let is_first_name = node.entry.link.is_none_or(|link| self.links.insert(link));
        let Some(file) = node.entry.file().filter(|_| is_first_name) else { return 0 };
        let own = self.layer.id().layer();
        match (&file.placement, self.layer.format()) {
            (Placement::Whole(location), Format::Plain | Format::Redirect) if location.layer == own => {
                // A running container may have removed it meanwhile.
                let opened = overply_disk::open_file_beneath(&self.files, location.path.as_path());
                opened.and_then(|file| overply_sys::extents::unshared_bytes(&file)).unwrap_or(0)
            }
            _ => bytes_in_layer(file, own),
        }
    }
}

fn bytes_in_layer(file: &FileData, layer: LayerId) -> u64 {
    let length = |extent: &Extent| if extent.location.layer == layer { extent.length } else { 0 };
    match &file.placement {
        Placement::Whole(location) if location.layer == layer => file.size,
        Placement::Extents(extents) => extents.iter().map(length).sum(),
        _ => 0,
    }
}
