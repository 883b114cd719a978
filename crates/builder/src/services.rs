//! What every part of one build works with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_image::Reference;
use overply_plan::GitUrl;
use overply_registry::Client;
use overply_runtime::Cancel;
use overply_store::Store;
use overply_tree::Change;
use parking_lot::Mutex;

use crate::caller::Caller;
use crate::events::Reporter;
use crate::{BuildError, Result};

pub(crate) struct Services {
    /// With this build's own lease and publish queue.
    pub store: Store,
    pub registry: Client,
    pub given: Credentials,
    pub caller: Option<Arc<dyn Caller>>,
    pub cancel: Cancel,
    pub reporter: Reporter,
    /// The digest or the commit that each has led to.
    pub fetched: Mutex<BTreeMap<Fetch, String>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fetch {
    Url(String),
    Git { remote: String, reference: Option<String> },
}

impl Fetch {
    pub fn git(url: &GitUrl) -> Self {
        Self::Git { remote: url.remote.clone(), reference: url.reference.clone() }
    }
}

/// Secrets and the sockets of SSH agents, by their ids.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    pub secrets: BTreeMap<String, Vec<u8>>,
    pub agents: BTreeMap<String, PathBuf>,
}

impl Services {
    pub fn registry_for(&self, reference: &Reference, insecure: bool) -> Client {
        if insecure { self.registry.trusting(reference) } else { self.registry.clone() }
    }

    /// Those that the build was given, and those of the named ones that its caller has.
    pub fn credentials(&self, secrets: &[&str], agents: &[&str]) -> Result<Credentials> {
        let mut found = self.given.clone();
        let Some(caller) = &self.caller else { return Ok(found) };
        for &id in secrets {
            let secret = caller.secret(id).or_cannot("get the secret", id)?;
            found.secrets.extend(secret.map(|secret| (id.to_owned(), secret)));
        }
        for &id in agents {
            let socket = caller.agent(id).or_cannot("reach the SSH agent", id)?;
            found.agents.extend(socket.map(|socket| (id.to_owned(), socket)));
        }
        Ok(found)
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(BuildError::Cancelled) } else { Ok(()) }
    }

    /// Says which file will hold up the tar of `changes`, if one will.
    pub fn warn_of_holes(&self, changes: &[Change]) -> Result<()> {
        if let Some((path, bytes)) = overply_store::slow_holes(changes, &*self.store.snapshots().content()?)?
        {
            let bytes = overply_text::Bytes(bytes);
            self.reporter
                .warn(&format!("{path} has {bytes} of holes, which are slow to export as zeros"), None);
        }
        Ok(())
    }
}
