//! Reading a layer's files from the context that they were copied from.
//!
//! After a small edit, the store's copies are those of an earlier build, and in the pool no longer in
//! memory, while the originals usually are. What is read is checked against the stored file's hash.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use overply_context::Context;
use overply_disk::OrDiskError;
use overply_tree::{ContentId, ContentReader, FileData, Node, Placement, TreePath};
use parking_lot::Mutex;

use crate::Result;
use crate::reader::Reader;

#[derive(Default)]
pub(crate) struct Originals(Mutex<Vec<Arc<Directory>>>);

struct Directory {
    root: OwnedFd,
    paths: HashMap<ContentId, TreePath>,
}

pub(crate) struct Shortcut<'a> {
    directories: Vec<Arc<Directory>>,
    store: Reader<'a>,
}

impl Originals {
    /// Notes where the files of `nodes` lie in `context`.
    pub fn add<'a>(&self, context: &Context, mut nodes: impl Iterator<Item = &'a Node>) -> Result<()> {
        let mut paths = HashMap::new();
        nodes.try_for_each(|node| collect(node, &mut paths))?;
        let root = context.root().try_clone_to_owned().or_cannot("open", "the build context")?;
        self.0.lock().push(Arc::new(Directory { root, paths }));
        Ok(())
    }

    pub(crate) fn reader<'a>(&self, store: Reader<'a>) -> Shortcut<'a> {
        Shortcut { directories: self.0.lock().clone(), store }
    }
}

fn collect(node: &Node, paths: &mut HashMap<ContentId, TreePath>) -> Result<()> {
    if let Some(FileData { placement: Placement::Host { path, .. }, id: Some(hash), .. }) = node.entry.file()
    {
        paths.insert(*hash, path.clone());
    }
    node.contents.children()?.iter().try_for_each(|child| collect(child, paths))
}

impl Directory {
    /// `None` for any reason only means that the store's copy is read.
    fn read(&self, hash: &ContentId, buffer: &mut [u8]) -> Option<()> {
        let file = overply_disk::open_file_beneath(&self.root, self.paths.get(hash)?.as_path()).ok()?;
        file.read_exact_at(buffer, 0).ok()?;
        (ContentId::of(buffer) == *hash).then_some(())
    }
}

impl ContentReader for Shortcut<'_> {
    fn data_ranges(&self, file: &FileData) -> Option<Vec<Range<u64>>> {
        self.store.data_ranges(file)
    }

    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let whole = file.id.filter(|_| buffer.len() as u64 == file.size);
        match whole
            .and_then(|hash| self.directories.iter().find_map(|directory| directory.read(&hash, buffer)))
        {
            Some(()) => Ok(()),
            None => self.store.read_at(file, offset, buffer),
        }
    }
}
