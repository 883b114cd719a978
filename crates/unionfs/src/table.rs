//! All inodes, and the one place where a record changes them. No I/O.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU64;
use std::ops::Range;

use overply_tree::{Directory, Meta, Tree, TreePath};
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::error::Answer;
use crate::identity::Identities;
use crate::ino::{Ino, ROOT};
use crate::inode::{Body, Inode};
use crate::record::Record;
use crate::span::{Source, Span};
use crate::spans::Spans;

/// A lower directory whose names have inode numbers.
pub(crate) struct Numbered {
    pub directory: Ino,
    /// The directory's number as programs see it.
    number: u64,
    /// Its path in the parent's tree.
    pub path: TreePath,
    pub contents: Directory,
    /// For each name whose inode is not in the table, the references that the kernel holds.
    lookups: Vec<u64>,
    /// For each name, whether this layer was the first to give it a number.
    pub first_shown: Vec<bool>,
}

/// A lower inode enters the table only when it is changed or entered, so looking costs next to no memory.
pub(crate) struct Table {
    pub inodes: HashMap<Ino, Box<Inode>>,
    /// By first inode number.
    pub numbered: BTreeMap<Ino, Numbered>,
    pub next_ino: Ino,
    pub identities: Identities,
    /// Ranges of the data file that have fallen out of use.
    pub freed: Vec<Range<u64>>,
}

impl Table {
    pub fn new(parent: &Tree, identities: Identities) -> Self {
        let inodes = HashMap::from([(ROOT, Box::new(Inode::from_lower(parent.root(), ROOT)))]);
        Self { inodes, numbered: BTreeMap::new(), next_ino: ROOT + 1, identities, freed: Vec::new() }
    }

    pub fn inode(&mut self, ino: Ino) -> Answer<&mut Inode> {
        Ok(match self.inodes.entry(ino) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                unknown.insert(Box::new(lower(&mut self.numbered, &mut self.identities, ino)?))
            }
        })
    }

    /// Shows `ino` without entering it in the table.
    pub fn peek<T>(&mut self, ino: Ino, look: impl FnOnce(&Inode) -> T) -> Answer<T> {
        Ok(match self.inodes.get(&ino) {
            Some(inode) => look(inode),
            None => look(&lower(&mut self.numbered, &mut self.identities, ino)?),
        })
    }

    /// The references to `ino` that the kernel holds.
    pub fn lookups(&mut self, ino: Ino) -> Answer<&mut u64> {
        Ok(match self.inodes.get_mut(&ino) {
            Some(inode) => &mut inode.lookups,
            None => place(&mut self.numbered, ino).map(|(home, position)| &mut home.lookups[position])?,
        })
    }

    /// What programs see as the number of `ino`, which is in the table or unused.
    pub fn number(&self, ino: Ino) -> u64 {
        self.inodes.get(&ino).and_then(|inode| inode.own_number()).unwrap_or(self.identities.new_number(ino))
    }

    /// The directory that held `ino` in the parent's tree.
    pub fn home(&self, ino: Ino) -> Option<&Numbered> {
        self.numbered.range(..=ino).next_back().map(|(_, home)| home)
    }

    /// The path that `ino` had in the parent's tree.
    pub fn origin(&self, ino: Ino) -> Option<TreePath> {
        let name = &self.inodes.get(&ino)?.lower.as_ref()?.name;
        Some(self.home(ino).map_or_else(TreePath::root, |home| home.path.join(name)))
    }

    pub fn apply(&mut self, record: Record<'_>) -> Answer<()> {
        match record {
            Record::Number { directory, first } => {
                let listing = self.inode(directory)?.listing_mut()?;
                let contents = listing.lower.clone();
                let count = contents.children()?.len() as Ino;
                listing.first = Some(first);
                self.next_ino = self.next_ino.max(first + count);
                let path = self.origin(directory).ok_or(Errno::STALE)?;
                let (number, lookups, first_shown) =
                    (self.number(directory), vec![0; count as usize], vec![false; count as usize]);
                self.numbered
                    .insert(first, Numbered { directory, number, path, contents, lookups, first_shown });
            }
            Record::Create { ino, file_type, device, target } => {
                let body = match file_type {
                    FileType::Directory => Body::Directory(Box::default()),
                    FileType::RegularFile => Body::File { size: 0, spans: Spans::default() },
                    FileType::Symlink => Body::Symlink(target.into()),
                    special => Body::Special(special, device),
                };
                self.inodes.insert(ino, Box::new(Inode::new(body, Meta::default())));
                self.next_ino = self.next_ino.max(ino + 1);
            }
            Record::Meta { ino, mode, uid, gid, mtime, ctime } => {
                let inode = self.inode(ino)?;
                inode.meta = Meta { mode, uid, gid, mtime, xattrs: std::mem::take(&mut inode.meta.xattrs) };
                (inode.ctime, inode.changed) = (ctime, true);
            }
            Record::Xattr { ino, name, value } => {
                let inode = self.inode(ino)?;
                match value {
                    Some(value) => inode.meta.xattrs.insert(name.to_vec(), value.to_vec()),
                    None => inode.meta.xattrs.remove(name),
                };
                inode.changed = true;
            }
            Record::Resize { ino, size: new_size } => {
                let (size, spans) = self.inode(ino)?.content_mut()?;
                *size = new_size;
                let freed = spans.set(Span { start: new_size, end: u64::MAX, source: Source::Hole });
                self.freed.extend(freed);
            }
            Record::Map { ino, span } => {
                let freed = self.inode(ino)?.content_mut()?.1.set(span);
                self.freed.extend(freed);
            }
            Record::Bind { directory, name, ino } => {
                let inode = self.inode(ino)?;
                inode.names += 1;
                let is_directory = inode.listing_mut().map(|listing| listing.parent = directory).is_ok();
                let listing = self.inode(directory)?.listing_mut()?;
                listing.subdirectories += i64::from(is_directory);
                listing.add(name, ino)?;
            }
            Record::Unbind { directory, name } => {
                let ino = self.inode(directory)?.listing_mut()?.remove(name)?.ok_or(Errno::NOENT)?;
                let inode = self.inode(ino)?;
                inode.names = inode.names.saturating_sub(1);
                let is_directory = inode.is_directory();
                self.inode(directory)?.listing_mut()?.subdirectories -= i64::from(is_directory);
            }
        }
        Ok(())
    }

    /// Makes a hole of whatever lies at or after `address` in the data file.
    pub fn forget_data_from(&mut self, address: u64) {
        for inode in self.inodes.values_mut() {
            let Body::File { spans, .. } = &mut inode.body else { continue };
            let lost = |span: Span| {
                let own = span.addresses().filter(|own| own.end > address)?;
                Some(Span {
                    start: span.start + address.saturating_sub(own.start),
                    source: Source::Hole,
                    ..span
                })
            };
            for hole in spans.all().filter_map(lost).collect::<Vec<_>>() {
                spans.set(hole);
            }
        }
    }

    /// Drops `ino` if nothing can reach it any more.
    pub fn collect(&mut self, ino: Ino) {
        if let Entry::Occupied(entry) = self.inodes.entry(ino)
            && entry.get().lookups == 0
            && entry.get().is_unneeded()
        {
            self.freed.extend(entry.remove().addresses());
        }
    }

    /// Drops the files that were open but unlinked when the last mount ended.
    pub fn collect_all(&mut self) {
        let unnamed = self.inodes.extract_if(|_, inode| inode.is_unneeded());
        unnamed.for_each(|(_, inode)| self.freed.extend(inode.addresses()));
    }
}

/// The directory that holds `ino` in the parent's tree, and its position there.
fn place(numbered: &mut BTreeMap<Ino, Numbered>, ino: Ino) -> Result<(&mut Numbered, usize), Errno> {
    let (first, home) = numbered.range_mut(..=ino).next_back().ok_or(Errno::STALE)?;
    let position = (ino - first) as usize;
    if position < home.lookups.len() { Ok((home, position)) } else { Err(Errno::STALE) }
}

/// `ino` as the layers below have it.
fn lower(numbered: &mut BTreeMap<Ino, Numbered>, identities: &mut Identities, ino: Ino) -> Answer<Inode> {
    let (home, position) = place(numbered, ino)?;
    let node = &home.contents.children()?[position];
    let mut inode = Inode { lookups: home.lookups[position], ..Inode::from_lower(node, home.directory) };
    let is_link = node.entry.link.is_some();
    match identities.find(home.number, node).filter(|found| is_link || identities.claim(found.number, ino)) {
        Some(found) => (inode.earlier_number, inode.ctime) = (NonZeroU64::new(found.number), found.ctime),
        None => home.first_shown[position] = !is_link,
    }
    Ok(inode)
}
