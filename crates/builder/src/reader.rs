//! Reading and hashing the files that a step copies, be they in the store or in a context.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use overply_context::Context;
use overply_disk::OrDiskError;
use overply_store::Written;
use overply_tree::{ContentId, ContentReader, Entry, FileData, OpenContent, Placement, Tree, TreePath};
use parking_lot::Mutex;

use crate::Result;
use crate::inbox::Inbox;
use crate::services::Services;

pub(crate) struct Reader<'a> {
    services: &'a Services,
    context: Option<Arc<Context>>,
    inbox: Option<Arc<Inbox>>,
    /// Opened on first use, which may mount the pool.
    store: OnceLock<Arc<dyn ContentReader + Send>>,
    /// Of files in the store. A context keeps those of its own.
    hashes: Mutex<HashMap<(u64, Placement), ContentId>>,
    /// Set when a read fails because a file of the context is no longer the one that was listed.
    context_changed: Arc<AtomicBool>,
}

impl<'a> Reader<'a> {
    pub fn new(services: &'a Services) -> Self {
        let (store, hashes, context_changed) = Default::default();
        Self { services, context: None, inbox: None, store, hashes, context_changed }
    }

    pub fn with_context(self, context: Arc<Context>, context_changed: Arc<AtomicBool>) -> Self {
        Self { context: Some(context), context_changed, ..self }
    }

    pub fn with_inbox(self, inbox: Arc<Inbox>) -> Self {
        Self { inbox: Some(inbox), ..self }
    }

    pub fn context(&self) -> Option<&Context> {
        self.context.as_deref()
    }

    pub fn known_hash(&self, file: &FileData) -> Option<ContentId> {
        match self.context_of(file) {
            Some(context) => context.known_hash(file),
            None => file.id.or_else(|| self.hashes.lock().get(&(file.size, file.placement.clone())).copied()),
        }
    }

    pub fn hash(&self, file: &FileData) -> Result<ContentId> {
        if let Some(hash) = self.known_hash(file) {
            return Ok(hash);
        }
        let hash = file.hash(self).or_cannot("hash", "a file")?;
        self.confirm(file, hash)?;
        Ok(hash)
    }

    /// Takes note of the hash of the bytes that were read. Fails if the file was known by another.
    pub fn confirm(&self, file: &FileData, hash: ContentId) -> Result<()> {
        match self.context_of(file) {
            Some(context) => self.watch(context.confirm_hash(file, hash)).or_cannot("copy", "a file")?,
            None if file.id.is_none() => {
                self.hashes.lock().insert((file.size, file.placement.clone()), hash);
            }
            None => {}
        }
        Ok(())
    }

    /// Confirms every file, so that a second attempt knows them all.
    pub fn confirm_all(&self, written: &Written) -> Result<()> {
        self.context().inspect(|context| context.expect_hashes(written.hashes.iter().flatten().count()));
        let files = written.changes.iter().map(|change| change.entry().and_then(Entry::file));
        let hashed = files.zip(&written.hashes).filter_map(|(file, hash)| file.zip(*hash));
        hashed.map(|(file, hash)| self.confirm(file, hash)).fold(Ok(()), Result::and)
    }

    /// Up to `limit` bytes of the file that `path` leads to, if there is one.
    pub fn read_path(&self, tree: &Tree, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let node = tree.get(&tree.resolve(&TreePath::new(path))?)?;
        let Some(file) = node.and_then(|node| node.entry.file()) else { return Ok(None) };
        let mut bytes = Vec::new();
        self.stream(file).take(limit).read_to_end(&mut bytes).or_cannot("read", path)?;
        Ok(Some(bytes))
    }

    /// The file as a stream.
    pub fn stream(&'a self, file: &'a FileData) -> impl io::Read + Send + 'a {
        Stream { reader: self, file, position: 0 }
    }

    fn watch<T>(&self, result: io::Result<T>) -> io::Result<T> {
        if result.as_ref().is_err_and(overply_context::is_change) {
            self.context_changed.store(true, Ordering::Relaxed);
        }
        result
    }

    fn context_of(&self, file: &FileData) -> Option<&Context> {
        self.context().filter(|_| matches!(file.placement, Placement::Host { .. }))
    }

    fn store(&self) -> io::Result<&dyn ContentReader> {
        if let Some(content) = self.store.get() {
            return Ok(&**content);
        }
        let content = self.services.store.snapshots().content().map_err(io::Error::other)?;
        Ok(&**self.store.get_or_init(|| content))
    }
}

impl ContentReader for Reader<'_> {
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.services.check_cancelled().map_err(io::Error::other)?;
        match (self.context_of(file), &self.inbox) {
            (Some(context), _) => self.watch(context.read_at(file, offset, buffer)),
            (None, Some(inbox)) if matches!(file.placement, Placement::Host { .. }) => {
                inbox.read_at(file, offset, buffer)
            }
            _ => self.store()?.read_at(file, offset, buffer),
        }
    }

    fn data_ranges(&self, file: &FileData) -> Option<Vec<Range<u64>>> {
        match self.context_of(file) {
            Some(context) => context.data_ranges(file),
            None => self.store().ok()?.data_ranges(file),
        }
    }

    fn open_whole(&self, file: &FileData) -> io::Result<Option<OpenContent>> {
        if self.context_of(file).is_some() { Ok(None) } else { self.store()?.open_whole(file) }
    }
}

struct Stream<'a> {
    reader: &'a Reader<'a>,
    file: &'a FileData,
    position: u64,
}

impl io::Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.file.size - self.position).min(buffer.len() as u64) as usize;
        self.reader.read_at(self.file, self.position, &mut buffer[..count])?;
        self.position += count as u64;
        Ok(count)
    }
}
