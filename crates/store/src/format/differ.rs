//! Turning an OverlayFS upper directory into a tree, with only the parent's tree to go by.
//!
//! The parent's tree is what the lower layers show when merged, so a redirect is one lookup in it,
//! however many layers rewrote the name before. A moved directory takes its contents along
//! unread, and a metadata-only copy takes the place of its bytes.

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use overply_disk::{HostEntry, OrDiskError};
use overply_tree::{
    Cause, ContentReader, Directory, Effect, Entry, Kind, LayerId, Location, Meta, Node, Placement, Totals,
    Tree, TreePath,
};
use rayon::prelude::*;

use super::upper::{Upper, XattrPrefix};
use crate::{Result, StoreError};

pub(super) fn read_upper(layer: &Upper) -> Result<(Tree, Vec<Effect>)> {
    let (parent, files) = (layer.parent.tree(), layer.pending.files());
    let differ = Differ {
        parent,
        layer: layer.pending.id.layer(),
        prefix: layer.xattr_prefix(),
        content: &*layer.content,
        met_socket: false.into(),
    };
    let upper = overply_disk::open_directory(&files)?;
    let lower = Lower { path: TreePath::root(), node: parent.root() };
    let (contents, mut effects) = differ.read_directory(upper.as_fd(), &TreePath::root(), Some(&lower))?;
    overply_tree::settle_effects(&mut effects);
    if differ.met_socket.into_inner() {
        layer.mark_sockets()?;
    }
    let stat = rustix::fs::fstat(&upper).or_cannot("read", files.display())?;
    let meta = Meta {
        mode: stat.st_mode & 0o7777,
        uid: stat.st_uid,
        gid: stat.st_gid,
        ..parent.root().entry.meta.clone()
    };
    Ok((Tree::new(meta, contents), effects))
}

struct Differ<'a> {
    parent: &'a Tree,
    layer: LayerId,
    prefix: XattrPrefix,
    content: &'a dyn ContentReader,
    met_socket: AtomicBool,
}

/// A node of the parent's tree, with its path there.
#[derive(Clone)]
struct Lower<'a> {
    path: TreePath,
    node: &'a Arc<Node>,
}

impl<'a> Lower<'a> {
    fn child(&self, name: &[u8]) -> Result<Option<Lower<'a>>> {
        Ok(self.node.contents.get(name)?.map(|node| Lower { path: self.path.join(name), node }))
    }

    fn deleted(&self, path: &TreePath) -> Effect {
        Effect::new(path.clone(), Cause::Deleted { was: self.path.clone() }, self.node.totals())
    }
}

/// What OverlayFS noted on an upper entry.
#[derive(Default)]
struct Marks {
    redirect: Option<Vec<u8>>,
    is_opaque: bool,
    is_metacopy: bool,
    is_copied_up: bool,
}

/// A name that differs from the lower directory: its new node, or none if it is gone.
type Edit = (Box<[u8]>, Option<Arc<Node>>);

impl<'a> Differ<'a> {
    fn read_directory(
        &self,
        directory: BorrowedFd<'_>,
        path: &TreePath,
        lower: Option<&Lower<'a>>,
    ) -> Result<(Directory, Vec<Effect>)> {
        let names = overply_disk::list_directory(directory).or_cannot("read", path)?;
        let read = |(mut edits, mut effects): (Vec<Edit>, Vec<Effect>), name| {
            edits.extend(self.read_child(directory, name, path, lower, &mut effects)?);
            Ok::<_, StoreError>((edits, effects))
        };
        let (edits, effects) = names.into_par_iter().try_fold(Default::default, read).try_reduce(
            Default::default,
            |mut all, more| {
                all.0.extend(more.0);
                all.1.extend(more.1);
                Ok(all)
            },
        )?;
        Ok((edited(lower.map(|lower| lower.node.contents.clone()).unwrap_or_default(), edits)?, effects))
    }

    fn read_child(
        &self,
        directory: BorrowedFd<'_>,
        name: CString,
        directory_path: &TreePath,
        lower: Option<&Lower<'a>>,
        effects: &mut Vec<Effect>,
    ) -> Result<Option<Edit>> {
        let path = directory_path.join(name.as_bytes());
        path.check_limits()?;
        let Some(host) = HostEntry::read(directory, name).or_cannot("read", &path)? else { return Ok(None) };
        let hidden = lower.map(|lower| lower.child(path.name())).transpose()?.flatten();
        let Some((mut entry, marks)) = self.read_entry(&host, &path).or_cannot("read", &path)? else {
            effects.extend(hidden.as_ref().map(|hidden| hidden.deleted(&path)));
            return Ok(hidden.map(|_| (path.name().into(), None)));
        };
        let origin = self.origin(&entry, &marks, lower, hidden.as_ref())?;
        let mut contents = Directory::default();
        if entry.is_directory() {
            let inner =
                overply_disk::open_directory_beneath(directory, &*host.name).or_cannot("read", &path)?;
            let inner_effects;
            (contents, inner_effects) = self.read_directory(inner.as_fd(), &path, origin.as_ref())?;
            effects.extend(inner_effects);
        } else if let (true, Kind::File(file)) = (marks.is_metacopy, &mut entry.kind) {
            let data = origin
                .as_ref()
                .and_then(|origin| origin.node.entry.file())
                .filter(|data| data.size == file.size);
            *file = data.ok_or_else(|| StoreError::DanglingMetacopy(path.clone()))?.clone();
        }
        let node = Node { name: path.name().into(), entry, contents };
        if let Some(hidden) = &hidden
            && self.is_unchanged(&node, hidden.node).or_cannot("read", &path)?
        {
            return Ok(None);
        }
        note_effects(&node.entry, &path, &marks, origin.as_ref(), hidden.as_ref(), effects);
        Ok(Some((node.name.clone(), Some(Arc::new(node)))))
    }

    /// `None` for a whiteout, and for a socket, which hides what is below it as well.
    fn read_entry(&self, host: &HostEntry<'_>, path: &TreePath) -> std::io::Result<Option<(Entry, Marks)>> {
        if host.is_whiteout() {
            return Ok(None);
        }
        if host.file_type().is_socket() {
            self.met_socket.store(true, Ordering::Relaxed);
        }
        let names = host.xattr_names()?;
        let mut marks = Marks::default();
        for name in &names {
            match name.strip_prefix(self.prefix.bytes()) {
                Some(b"redirect") => marks.redirect = Some(host.xattr(name)?),
                Some(b"opaque") => marks.is_opaque = host.xattr(name)? == b"y",
                Some(b"metacopy") => marks.is_metacopy = true,
                Some(b"origin") => marks.is_copied_up = true,
                _ => {}
            }
        }
        if self.prefix == XattrPrefix::User {
            // Any process may set these, and the kernel ignores them there.
            (marks.redirect, marks.is_metacopy) = (None, false);
        }
        let here = || Placement::Whole(Location { layer: self.layer, path: path.clone(), offset: 0 });
        let entry = host.to_entry(host.carried_xattrs(&names)?, here)?;
        Ok(entry
            .map(|entry| (Entry { link: entry.link.map(|link| link.within(self.layer.0)), ..entry }, marks)))
    }

    /// The lower directory that a directory merges with, or the lower file whose data a file shares.
    fn origin(
        &self,
        entry: &Entry,
        marks: &Marks,
        lower: Option<&Lower<'a>>,
        hidden: Option<&Lower<'a>>,
    ) -> Result<Option<Lower<'a>>> {
        let stands_alone = if entry.is_directory() { marks.is_opaque } else { !marks.is_metacopy };
        if stands_alone {
            return Ok(None);
        }
        let found = match &marks.redirect {
            Some(absolute) if absolute.starts_with(b"/") => {
                let path = TreePath::new(absolute);
                self.parent.get(&path)?.map(|node| Lower { path, node })
            }
            Some(name) => lower.map(|lower| lower.child(name)).transpose()?.flatten(),
            None => hidden.cloned(),
        };
        Ok(found.filter(|found| found.node.entry.is_directory() == entry.is_directory()))
    }

    /// Size and time prove nothing, so a file that was copied up and looks the same is compared.
    fn is_unchanged(&self, new: &Node, old: &Node) -> std::io::Result<bool> {
        if new.entry.meta != old.entry.meta || new.entry.link.is_some() {
            return Ok(false);
        }
        Ok(match (&new.entry.kind, &old.entry.kind) {
            (Kind::File(new), Kind::File(old)) if new.size == old.size && !new.same_bytes_as(old) => {
                new.identify(self.content)? == old.identify(self.content)?
            }
            (Kind::File(new), Kind::File(old)) => new.same_bytes_as(old),
            (new_kind, old_kind) => new_kind == old_kind && new.contents.is_shared_with(&old.contents),
        })
    }
}

fn note_effects(
    entry: &Entry,
    path: &TreePath,
    marks: &Marks,
    origin: Option<&Lower<'_>>,
    hidden: Option<&Lower<'_>>,
    effects: &mut Vec<Effect>,
) {
    let alone =
        |cause| Effect::new(path.clone(), cause, Totals { entries: 1, bytes: entry.size(), longest_path: 0 });
    match (origin, hidden) {
        (Some(origin), Some(hidden)) if origin.path == hidden.path => {
            // A directory's time changes with its contents, which have effects of their own.
            let but_for_time = Meta { mtime: entry.meta.mtime, ..origin.node.entry.meta.clone() };
            if !entry.is_directory() || but_for_time != entry.meta {
                effects.push(alone(Cause::MetadataOnly));
            }
            return;
        }
        (Some(origin), _) => {
            effects.push(Effect::new(
                path.clone(),
                Cause::Moved { from: origin.path.clone() },
                origin.node.totals(),
            ));
        }
        (None, Some(hidden)) if !entry.is_directory() => match (&entry.kind, &hidden.node.entry) {
            // The kernel notes no origin when a copy-up breaks a hard link.
            (Kind::File(_), old) if old.file().is_some() && (marks.is_copied_up || old.link.is_some()) => {
                return effects.push(alone(Cause::CopiedUp));
            }
            (kind, old) if *kind == old.kind => return effects.push(alone(Cause::MetadataOnly)),
            _ => effects.push(alone(Cause::Added)),
        },
        (None, _) => effects.push(alone(Cause::Added)),
    }
    effects.extend(hidden.map(|hidden| hidden.deleted(path)));
}

fn edited(lower: Directory, mut edits: Vec<Edit>) -> Result<Directory> {
    if edits.is_empty() {
        return Ok(lower);
    }
    edits.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    let is_untouched =
        |child: &&Arc<Node>| edits.binary_search_by(|(name, _)| name.cmp(&child.name)).is_err();
    let mut children: Vec<Arc<Node>> = lower.children()?.iter().filter(is_untouched).cloned().collect();
    children.extend(edits.into_iter().filter_map(|(_, node)| node));
    Ok(Directory::new(children))
}
