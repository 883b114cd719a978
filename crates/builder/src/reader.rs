//! Reading and hashing the files that a step copies, be they in the store or in a context.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use overply_context::Context;
use overply_disk::OrDiskError;
use overply_store::Written;
use overply_tree::{ContentId, ContentReader, Entry, FileData, OpenContent, Placement};

use crate::{Builder, Result, locked};

pub(crate) struct Reader<'a> {
    builder: &'a Builder<'a>,
    context: Option<Arc<Context>>,
    /// Opened on first use, which may mount the pool.
    store: OnceLock<Arc<dyn ContentReader + Send>>,
    /// Of files in the store. A context keeps those of its own.
    hashes: Mutex<HashMap<(u64, Placement), ContentId>>,
    context_changed: AtomicBool,
}

impl<'a> Reader<'a> {
    pub fn new(builder: &'a Builder<'a>, context: Option<Arc<Context>>) -> Self {
        Self {
            builder,
            context,
            store: OnceLock::new(),
            hashes: Mutex::default(),
            context_changed: false.into(),
        }
    }

    pub fn context(&self) -> Option<&Context> {
        self.context.as_deref()
    }

    /// Whether a file of the context shrank or vanished after it was listed.
    pub fn context_changed(&self) -> bool {
        self.context_changed.load(Ordering::Relaxed)
    }

    pub fn known_hash(&self, file: &FileData) -> Option<ContentId> {
        match self.context_of(file) {
            Some(context) => context.known_hash(file),
            None => {
                file.id.or_else(|| locked(&self.hashes).get(&(file.size, file.placement.clone())).copied())
            }
        }
    }

    pub fn hash(&self, file: &FileData) -> Result<ContentId> {
        if let Some(hash) = self.known_hash(file) {
            return Ok(hash);
        }
        let hash = file.hash(self).or_cannot("hash", "a file")?;
        self.learn(file, hash);
        Ok(hash)
    }

    /// Takes note of the bytes that were really copied. Gives whether all were as it had thought.
    pub fn learn_from(&self, written: &Written) -> bool {
        let mut as_thought = true;
        self.context().inspect(|context| context.expect_hashes(written.hashes.iter().flatten().count()));
        for (change, hash) in written.changes.iter().zip(&written.hashes) {
            if let (Some(file), Some(hash)) = (change.entry().and_then(Entry::file), *hash)
                && self.known_hash(file) != Some(hash)
            {
                self.learn(file, hash);
                as_thought = false;
            }
        }
        as_thought
    }

    /// The file as a stream.
    pub fn stream(&'a self, file: &'a FileData) -> impl io::Read + Send + 'a {
        Stream { reader: self, file, position: 0 }
    }

    fn learn(&self, file: &FileData, hash: ContentId) {
        match self.context_of(file) {
            Some(context) => context.learn_hash(file, hash),
            None => drop(locked(&self.hashes).insert((file.size, file.placement.clone()), hash)),
        }
    }

    fn context_of(&self, file: &FileData) -> Option<&Context> {
        self.context().filter(|_| matches!(file.placement, Placement::Host { .. }))
    }

    fn store(&self) -> io::Result<&dyn ContentReader> {
        if let Some(content) = self.store.get() {
            return Ok(&**content);
        }
        let content = self.builder.store.snapshots().content().map_err(io::Error::other)?;
        Ok(&**self.store.get_or_init(|| content))
    }
}

impl ContentReader for Reader<'_> {
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.builder.check_cancelled().map_err(io::Error::other)?;
        let Some(context) = self.context_of(file) else { return self.store()?.read_at(file, offset, buffer) };
        context.read_at(file, offset, buffer).inspect_err(|error| {
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) {
                self.context_changed.store(true, Ordering::Relaxed);
            }
        })
    }

    fn open_whole(&self, file: &FileData) -> io::Result<Option<OpenContent>> {
        match self.context_of(file) {
            Some(context) => context.open_whole(file),
            None => self.store()?.open_whole(file),
        }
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
