//! Leases and named locks: bytes of one file, which the kernel releases however a process ends.
//!
//! A user of an object takes its lease and *then* checks that it exists. The collector takes the
//! same byte exclusively and then checks that nothing holds it.

use std::fs::File;
use std::path::PathBuf;

use overply_disk::OrDiskError;
use overply_sys::byte_lock::{self, Sharing};

use crate::layout::Layout;
use crate::{Result, Store};

/// Ids fit a file offset and a database integer.
const ID_BITS: u32 = 62;

pub(crate) fn fresh_id() -> Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .or_cannot("read", "random bytes")?;
    Ok(id_from(&bytes).max(1))
}

/// The lease of something that is named by a hash.
pub(crate) fn id_from(hash: &[u8]) -> u64 {
    u64::from_be_bytes(hash.first_chunk().copied().unwrap_or_default()) >> (64 - ID_BITS)
}

pub(crate) struct Leases {
    path: PathBuf,
    file: File,
}

/// Held until it is dropped. It excludes other threads too.
pub struct NamedLock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

impl Leases {
    pub fn open(layout: &Layout) -> Result<Self> {
        let path = layout.leases();
        Ok(Self { file: open(&path)?, path })
    }

    /// Protects the object from collection until the store is closed.
    pub fn take(&self, id: u64) -> Result<()> {
        Ok(byte_lock::lock(&self.file, id, Sharing::Shared).or_cannot("lock", self.path.display())?)
    }

    pub fn release(&self, id: u64) -> Result<()> {
        Ok(byte_lock::unlock(&self.file, id).or_cannot("unlock", self.path.display())?)
    }

    /// `None` while anyone, this process included, has the lease.
    pub fn try_exclusive(&self, id: u64) -> Result<Option<NamedLock>> {
        let file = open(&self.path)?;
        let taken =
            byte_lock::try_lock(&file, id, Sharing::Exclusive).or_cannot("lock", self.path.display())?;
        Ok(taken.then_some(NamedLock(file)))
    }

    pub fn lock(&self, name: &str) -> Result<NamedLock> {
        let file = open(&self.path)?;
        byte_lock::lock(&file, named_id(name), Sharing::Exclusive).or_cannot("lock", self.path.display())?;
        Ok(NamedLock(file))
    }
}

fn named_id(name: &str) -> u64 {
    id_from(blake3::hash(name.as_bytes()).as_bytes())
}

fn open(path: &std::path::Path) -> Result<File> {
    let opened = File::options().read(true).write(true).create(true).truncate(false).open(path);
    Ok(opened.or_cannot("open", path.display())?)
}

impl Store {
    /// Waits until nobody else, in any process, holds the lock called `name`.
    pub fn lock(&self, name: &str) -> Result<NamedLock> {
        self.0.leases.lock(name)
    }

    pub fn try_lock(&self, name: &str) -> Result<Option<NamedLock>> {
        self.0.leases.try_exclusive(named_id(name))
    }
}
