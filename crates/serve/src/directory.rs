//! Things that one call makes and others look for by id. A client starts those calls in any order.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tonic::Status;

const WAIT: Duration = Duration::from_secs(10);

pub struct Directory<T> {
    kind: &'static str,
    entries: watch::Sender<HashMap<String, Arc<T>>>,
}

/// The entry goes when this is dropped.
pub struct Listed<T> {
    id: String,
    entries: watch::Sender<HashMap<String, Arc<T>>>,
}

impl<T> Directory<T> {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, entries: watch::Sender::default() }
    }

    pub fn add(&self, id: &str, entry: Arc<T>) -> Result<Listed<T>, Status> {
        let is_new = self.entries.send_if_modified(|entries| {
            !entries.contains_key(id) && entries.insert(id.to_owned(), entry).is_none()
        });
        if !is_new {
            return Err(Status::already_exists(format!(
                "there is a {} with the id {id:?} already",
                self.kind
            )));
        }
        Ok(Listed { id: id.to_owned(), entries: self.entries.clone() })
    }

    pub async fn wait_for(&self, id: &str) -> Result<Arc<T>, Status> {
        let mut entries = self.entries.subscribe();
        let found = tokio::time::timeout(WAIT, entries.wait_for(|entries| entries.contains_key(id))).await;
        let found = found.ok().and_then(|found| found.ok()?.get(id).cloned());
        found.ok_or_else(|| Status::not_found(format!("there is no {} with the id {id:?}", self.kind)))
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.entries.borrow().values().cloned().collect()
    }
}

impl<T: Send + Sync + 'static> Listed<T> {
    /// Keeps the entry for a call that is late.
    pub fn linger(self) {
        tokio::spawn(async move {
            tokio::time::sleep(WAIT).await;
            drop(self);
        });
    }
}

impl<T> Drop for Listed<T> {
    fn drop(&mut self) {
        self.entries.send_modify(|entries| drop(entries.remove(&self.id)));
    }
}
