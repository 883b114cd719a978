//! Typed values in the database. Any crate may define a kind.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::database::NewRecord;
use crate::handle::Handle;
use crate::{Held, Result, StoreError};

/// Stored as JSON, which makes its fields part of the store format.
pub trait Record: Serialize + DeserializeOwned {
    const KIND: &'static str;
    /// A kept record stays until it is removed. Any other is cache, and may be evicted.
    const KEPT: bool;

    /// What must exist for as long as the record does.
    fn holds(&self) -> Vec<Held>;
}

/// Changes to records that happen together or not at all.
#[derive(Default)]
pub struct Edits {
    records: Vec<NewRecord>,
    removed: Vec<(&'static str, String)>,
}

impl Edits {
    pub fn put<R: Record>(&mut self, key: &str, record: &R) -> Result<()> {
        let (kind, key) = (R::KIND, key.to_owned());
        match serde_json::to_string(record) {
            Ok(value) => {
                self.records.push(NewRecord { kind, key, value, kept: R::KEPT, holds: record.holds() })
            }
            Err(source) => return Err(StoreError::DamagedRecord { kind, key, source }),
        }
        Ok(())
    }

    pub fn remove<R: Record>(&mut self, key: &str) {
        self.removed.push((R::KIND, key.to_owned()));
    }
}

pub struct Records(pub(crate) Arc<Handle>);

impl Records {
    /// What the record holds stays for as long as the lease lasts, even if the record does not.
    pub fn get<R: Record>(&self, key: &str) -> Result<Option<R>> {
        let mut found = self.record_text(R::KIND, key)?;
        while let Some(text) = found {
            let record: R = parse(key, &text)?;
            record.holds().into_iter().try_for_each(|held| self.0.lease.add(held))?;
            found = self.record_text(R::KIND, key)?;
            if found.as_ref() == Some(&text) {
                if !R::KEPT {
                    self.0.queue.note_use(R::KIND, key);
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
        let rows = self.0.database().records(R::KIND)?;
        rows.into_iter().map(|(key, text)| parse(&key, &text).map(|record| (key, record))).collect()
    }

    /// The published keys of a kind that start with `prefix`, in order.
    pub fn keys<R: Record>(&self, prefix: &str) -> Result<Vec<String>> {
        self.0.database().keys(R::KIND, prefix)
    }

    /// Adds or replaces a record, durably. What it holds must be new, or come from [`Records::get`].
    pub fn put<R: Record>(&self, key: &str, record: &R) -> Result<()> {
        self.put_later(key, record)?;
        self.0.flush()
    }

    /// Like [`Records::put`], but other processes see the record only once it is published.
    pub fn put_later<R: Record>(&self, key: &str, record: &R) -> Result<()> {
        let mut edits = Edits::default();
        edits.put(key, record)?;
        self.apply_later(edits);
        Ok(())
    }

    /// The edits are published in one transaction. Until then, a removed record can still be read.
    pub fn apply_later(&self, edits: Edits) {
        self.0.enqueue(edits.records, edits.removed);
    }

    /// Publishes on another thread, and only then lets the next holder of `lock` in, so that it sees the
    /// records. The queue keeps a failure for the next flush.
    pub fn publish_then_release(&self, lock: impl Send + 'static) {
        let handle = self.0.clone();
        let publish = move || (handle.flush(), drop(lock));
        if let Err(error) = std::thread::Builder::new().name("publish".into()).spawn(publish) {
            tracing::debug!(%error, "publishing waits for the next flush");
        }
    }

    /// Gives whether it existed. What it held stays until the next collection.
    pub fn remove<R: Record>(&self, key: &str) -> Result<bool> {
        if self.0.queue.record(R::KIND, key).is_some() {
            self.0.flush()?;
        }
        self.0.database().remove_record(R::KIND, key)
    }

    fn record_text(&self, kind: &'static str, key: &str) -> Result<Option<String>> {
        match self.0.queue.record(kind, key) {
            Some(text) => Ok(Some(text)),
            None => self.0.database().record(kind, key),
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
