//! Typed values in the database. Any crate may define a kind.

use overply_image::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::database::NewRecord;
use crate::{Result, SnapshotId, Store, StoreError, lease};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Held {
    /// A snapshot or a kept writable layer, with all beneath it.
    Snapshot(SnapshotId),
    Blob(Digest),
}

impl Held {
    pub(crate) fn lease(self) -> u64 {
        match self {
            Self::Snapshot(id) => id.0,
            Self::Blob(digest) => lease::id_from(digest.as_bytes()),
        }
    }
}

/// Stored as JSON, which makes its fields part of the store format.
pub trait Record: Serialize + DeserializeOwned {
    const KIND: &'static str;
    /// A kept record stays until it is removed. Any other is cache, and may be evicted.
    const KEPT: bool;

    /// What must exist for as long as the record does.
    fn holds(&self) -> Vec<Held>;
}

impl Store {
    /// What the record holds stays for as long as this store is open, even if the record does not.
    pub fn get<R: Record>(&self, key: &str) -> Result<Option<R>> {
        let mut found = self.record_text(R::KIND, key)?;
        while let Some(text) = found {
            let record: R = parse(key, &text)?;
            record.holds().into_iter().try_for_each(|held| self.0.leases.take(held.lease()))?;
            found = self.record_text(R::KIND, key)?;
            if found.as_ref() == Some(&text) {
                if !R::KEPT {
                    self.0.publisher.note_use(R::KIND, key);
                }
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// Reads a record without protecting what it holds, or counting it as used.
    pub fn peek<R: Record>(&self, key: &str) -> Result<Option<R>> {
        self.record_text(R::KIND, key)?.map(|text| parse(key, &text)).transpose()
    }

    /// All published records of a kind with their keys, the most recently used or written first.
    /// What they hold is not protected.
    pub fn list<R: Record>(&self) -> Result<Vec<(String, R)>> {
        let rows = self.database().records(R::KIND)?;
        rows.into_iter().map(|(key, text)| parse(&key, &text).map(|record| (key, record))).collect()
    }

    /// Adds or replaces a record, durably. What it holds must be new, or come from [`Store::get`].
    pub fn put<R: Record>(&self, key: &str, record: &R) -> Result<()> {
        self.put_later(key, record)?;
        self.flush()
    }

    /// Like [`Store::put`], but other processes see the record only once it is published.
    pub fn put_later<R: Record>(&self, key: &str, record: &R) -> Result<()> {
        let value = serde_json::to_string(record).map_err(|source| StoreError::DamagedRecord {
            kind: R::KIND,
            key: key.to_owned(),
            source,
        })?;
        self.enqueue_record(NewRecord {
            kind: R::KIND,
            key: key.to_owned(),
            value,
            kept: R::KEPT,
            holds: record.holds(),
        });
        Ok(())
    }

    /// Gives whether it existed. What it held stays until the next collection.
    pub fn remove<R: Record>(&self, key: &str) -> Result<bool> {
        if self.0.publisher.pending_record(R::KIND, key).is_some() {
            self.flush()?;
        }
        self.database().remove_record(R::KIND, key)
    }

    /// Gives up this process's protection of `objects`, so that it can collect them itself.
    pub fn release(&self, objects: &[Held]) -> Result<()> {
        objects.iter().try_for_each(|held| self.0.leases.release(held.lease()))
    }

    fn record_text(&self, kind: &'static str, key: &str) -> Result<Option<String>> {
        match self.0.publisher.pending_record(kind, key) {
            Some(text) => Ok(Some(text)),
            None => self.database().record(kind, key),
        }
    }
}

fn parse<R: Record>(key: &str, text: &str) -> Result<R> {
    serde_json::from_str(text).map_err(|source| StoreError::DamagedRecord {
        kind: R::KIND,
        key: key.to_owned(),
        source,
    })
}
