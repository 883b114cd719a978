//! From the table to a tree, and to what was done to get there.

use std::io::ErrorKind;
use std::sync::Arc;

use overply_tree::{
    Cause, Directory, Effect, Entry, Extent, FileData, Kind, LayerId, LinkId, Location, Meta, Node,
    Placement, Totals, Tree, TreePath, settle_effects,
};
use rustix::fs::FileType;

use crate::data_file::DATA_FILE;
use crate::identity::{Identity, NewIdentities};
use crate::ino::{Ino, ROOT};
use crate::inode::{Body, Inode};
use crate::journal::replay;
use crate::listing::Listing;
use crate::sockets::Sockets;
use crate::span::{Source, Span};
use crate::spans::Spans;
use crate::table::Table;
use crate::{Layer, UnionError};

/// What a layer made of its parent.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// It shares every untouched directory with the parent.
    pub tree: Tree,
    pub effects: Vec<Effect>,
}

impl Layer {
    /// What the layer holds now, whether or not it is mounted. Writes nothing.
    pub fn read(&self) -> Result<Outcome, UnionError> {
        let (mut table, _) = replay(self)?;
        // After a power cut the journal may be ahead of data that nobody had synced. A mount shows zeros there.
        let path = self.directory.join(DATA_FILE);
        table.forget_data_from(match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            other => other.map_err(UnionError::io("measure", &path))?.len(),
        });
        export(&table, self, None)
    }
}

/// What a sealed layer leaves to those above it, besides its tree.
pub(crate) struct Legacy {
    pub identities: NewIdentities,
    pub sockets: Sockets,
}

pub(crate) fn export(
    table: &Table,
    layer: &Layer,
    legacy: Option<&mut Legacy>,
) -> Result<Outcome, UnionError> {
    let mut exporter =
        Exporter { table, layer: layer.id, data: TreePath::new(DATA_FILE), effects: Vec::new(), legacy };
    let root = exporter.node(ROOT, &TreePath::root(), false)?;
    let root = root.as_ref().unwrap_or(layer.parent.root());
    // A tree that shares its root would pass for a layer that changed nothing.
    let contents = match exporter.legacy {
        Some(legacy) if legacy.sockets.have_changed() => Directory::new(root.contents.children()?.to_vec()),
        _ => root.contents.clone(),
    };
    settle_effects(&mut exporter.effects);
    Ok(Outcome { tree: Tree::new(root.entry.meta.clone(), contents), effects: exporter.effects })
}

struct Exporter<'a> {
    table: &'a Table,
    layer: LayerId,
    data: TreePath,
    effects: Vec<Effect>,
    legacy: Option<&'a mut Legacy>,
}

impl Exporter<'_> {
    /// `None` for a socket, which a tree cannot hold.
    fn node(&mut self, ino: Ino, path: &TreePath, moved: bool) -> Result<Option<Arc<Node>>, UnionError> {
        path.check_limits()?;
        let Some(inode) = self.table.inodes.get(&ino) else { return Ok(None) };
        let Some(entry) = self.entry(ino, inode, path)? else { return Ok(None) };
        self.note(ino, inode, &entry, path, moved);
        let contents = match &inode.body {
            Body::Directory(listing) => self.contents(ino, listing, path)?,
            _ => Directory::default(),
        };
        Ok(Some(match &inode.lower {
            Some(old)
                if *old.name == *path.name()
                    && old.entry == entry
                    && old.contents.is_shared_with(&contents) =>
            {
                old.clone()
            }
            _ => Arc::new(Node { name: path.name().into(), entry, contents }),
        }))
    }

    fn contents(&mut self, ino: Ino, listing: &Listing, path: &TreePath) -> Result<Directory, UnionError> {
        if listing.first.is_none() && listing.added.is_empty() {
            return Ok(listing.lower.clone());
        }
        let (lower, origin) = (listing.lower.children()?, self.table.origin(ino));
        let mut children = Vec::with_capacity(lower.len() - listing.removed.len() + listing.added.len());
        let number = self.table.number(ino);
        let numbered = listing.first.and_then(|first| self.table.numbered.get(&first));
        for (position, name, child) in listing.entries(None)? {
            let inode = self.table.inodes.get(&child);
            let touched = inode.is_some_and(|inode| inode.changed || inode.is_directory());
            let node = match lower.get(position).filter(|_| !listing.removed.contains(&position)) {
                Some(old) if !touched => Some(old.clone()),
                Some(_) => self.node(child, &path.join(name), false)?,
                None => {
                    let moved = self.table.origin(child) != origin.as_ref().map(|origin| origin.join(name));
                    self.node(child, &path.join(name), moved)?
                }
            };
            if let Some(legacy) = &mut self.legacy {
                let first_shown =
                    numbered.is_some_and(|numbered| numbered.first_shown.get(position) == Some(&true));
                match (&node, inode) {
                    (Some(node), _) if first_shown || inode.is_some_and(|inode| inode.changed) => {
                        let ctime = inode.map_or(node.entry.meta.mtime, |inode| inode.ctime);
                        legacy.identities.keep(
                            number,
                            node,
                            Identity { number: self.table.number(child), ctime },
                        );
                    }
                    (None, Some(socket)) => legacy.sockets.put(number, name, socket.meta.clone()),
                    _ => {}
                }
            }
            children.extend(node);
        }
        for &position in &listing.removed {
            let old = &lower[position];
            if let Some(legacy) = &mut self.legacy {
                legacy.identities.forget(number, &old.name);
            }
            let came_back = listing.get(&old.name)? == listing.first.map(|first| first + position as Ino);
            if let (Some(origin), false) = (&origin, came_back) {
                let cause = Cause::Deleted { was: origin.join(&old.name) };
                self.effects.push(Effect::new(path.join(&old.name), cause, old.totals()));
            }
        }
        let same = children.len() == lower.len()
            && children.iter().zip(lower).all(|(new, old)| Arc::ptr_eq(new, old));
        Ok(if same { listing.lower.clone() } else { Directory::new(children) })
    }

    fn note(&mut self, ino: Ino, inode: &Inode, entry: &Entry, path: &TreePath, moved: bool) {
        let alone = |bytes| Totals { entries: 1, bytes, longest_path: 0 };
        let (cause, totals) = match &inode.lower {
            None => (Cause::Added, alone(entry.size())),
            Some(old) if old.entry.file() != entry.file() => {
                (Cause::CopiedUp, alone(inode.addresses().map(|range| range.end - range.start).sum()))
            }
            Some(old) if moved => {
                (Cause::Moved { from: self.table.origin(ino).unwrap_or_default() }, old.totals())
            }
            Some(old) if ino != ROOT && metadata_differs(&old.entry, entry) => {
                (Cause::MetadataOnly, alone(entry.size()))
            }
            Some(_) => return,
        };
        self.effects.push(Effect::new(path.clone(), cause, totals));
    }

    fn entry(&self, ino: Ino, inode: &Inode, path: &TreePath) -> Result<Option<Entry>, UnionError> {
        let kind = match (&inode.body, inode.lower_file()) {
            (Body::Directory(_), _) => Kind::Directory,
            (Body::LowerFile, Some(file)) => Kind::File(file.clone()),
            (Body::File { size, spans }, lower) => {
                let file = self.file(*size, spans, lower);
                Kind::File(file.ok_or_else(|| UnionError::HostContent(path.clone()))?)
            }
            (Body::Symlink(target), _) => Kind::Symlink(target.clone()),
            (Body::Special(FileType::CharacterDevice, device), _) => Kind::CharDevice(*device),
            (Body::Special(FileType::BlockDevice, device), _) => Kind::BlockDevice(*device),
            (Body::Special(FileType::Fifo, _), _) => Kind::Fifo,
            _ => return Ok(None),
        };
        let link = inode.lower_link().or((inode.names > 1).then(|| LinkId(ino).within(self.layer.0)));
        Ok(Some(Entry { meta: inode.meta.clone(), kind, link }))
    }

    fn file(&self, size: u64, spans: &Spans, lower: Option<&FileData>) -> Option<FileData> {
        if let Some(lower) =
            lower.filter(|lower| lower.size == size && Spans::of_lower(lower).all().eq(spans.all()))
        {
            return Some(lower.clone());
        }
        let mut extents = Vec::new();
        for span in spans.all() {
            if let Source::Own(offset) = span.source {
                let location = Location { layer: self.layer, path: self.data.clone(), offset };
                extents.push(Extent { start: span.start, length: span.length(), location });
            } else {
                push_lower_extents(lower?, span, &mut extents)?;
            }
        }
        let placement = match &extents[..] {
            [only] if only.length == size => Placement::Whole(only.location.clone()),
            _ => Placement::Extents(extents.into()),
        };
        Some(FileData { size, placement, id: None })
    }
}

/// A directory's time moves with its contents, which is no effect of its own.
fn metadata_differs(old: &Entry, new: &Entry) -> bool {
    let mtime = if new.is_directory() { old.meta.mtime } else { new.meta.mtime };
    old.meta != Meta { mtime, ..new.meta.clone() }
}

fn push_lower_extents(lower: &FileData, span: Span, out: &mut Vec<Extent>) -> Option<()> {
    let mut push = |extent: &Extent| {
        let (start, end) = (extent.start.max(span.start), (extent.start + extent.length).min(span.end));
        let offset = extent.location.offset + (start - extent.start);
        out.push(Extent {
            start,
            length: end - start,
            location: Location { offset, ..extent.location.clone() },
        });
    };
    match &lower.placement {
        Placement::Whole(location) => {
            push(&Extent { start: 0, length: lower.size, location: location.clone() })
        }
        Placement::Extents(extents) => {
            let first = extents.partition_point(|extent| extent.start + extent.length <= span.start);
            extents[first..].iter().take_while(|extent| extent.start < span.end).for_each(push);
        }
        Placement::Host { .. } => return None,
    }
    Some(())
}
