//! Leases and named locks: bytes of one file, which the kernel releases however a process ends.
//!
//! A user of an object adds it to a lease and *then* checks that it exists. The collector takes the
//! same byte exclusively and then checks that nothing holds it.

use std::fs::File;
use std::path::PathBuf;

use overply_disk::OrDiskError;
use overply_sys::byte_lock::{self, Sharing};

use crate::id::id_from;
use crate::{Held, Result};

/// Protects objects from collection until it is dropped. Each lease opens the file anew, so the kernel
/// counts the holders of an object, within a process as between processes.
pub(crate) struct Lease {
    path: PathBuf,
    file: File,
}

/// Held until it is dropped. It excludes other threads too.
pub struct NamedLock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

impl Lease {
    pub fn new(path: PathBuf) -> Result<Self> {
        let opened = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        Ok(Self { file: opened.or_cannot("open", path.display())?, path })
    }

    pub fn add(&self, object: Held) -> Result<()> {
        self.wait_for(object_byte(object), Sharing::Shared)
    }

    pub fn release(&self, objects: &[Held]) -> Result<()> {
        let unlock = |&object| byte_lock::unlock(&self.file, object_byte(object));
        Ok(objects.iter().try_for_each(unlock).or_cannot("unlock", self.path.display())?)
    }

    /// Keeps `object` out of all leases. `None` while one has it, even this one.
    pub fn try_exclude(&self, object: Held) -> Result<Option<NamedLock>> {
        self.try_exclusive(object_byte(object))
    }

    pub fn lock(&self, name: &str) -> Result<NamedLock> {
        let other = Self::new(self.path.clone())?;
        other.wait_for(name_byte(name), Sharing::Exclusive)?;
        Ok(NamedLock(other.file))
    }

    pub fn try_lock(&self, name: &str) -> Result<Option<NamedLock>> {
        self.try_exclusive(name_byte(name))
    }

    fn wait_for(&self, byte: u64, sharing: Sharing) -> Result<()> {
        Ok(byte_lock::lock(&self.file, byte, sharing).or_cannot("lock", self.path.display())?)
    }

    fn try_exclusive(&self, byte: u64) -> Result<Option<NamedLock>> {
        let Self { path, file } = Self::new(self.path.clone())?;
        let taken = byte_lock::try_lock(&file, byte, Sharing::Exclusive).or_cannot("lock", path.display())?;
        Ok(taken.then_some(NamedLock(file)))
    }
}

fn object_byte(object: Held) -> u64 {
    match object {
        Held::Snapshot(id) => id.0,
        Held::Blob(digest) => id_from(digest.as_bytes()),
    }
}

fn name_byte(name: &str) -> u64 {
    id_from(blake3::hash(name.as_bytes()).as_bytes())
}
