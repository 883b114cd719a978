//! The record of a container, and finding one.

use std::path::PathBuf;

use overply_image::Digest;
use overply_images::Users;
use overply_runtime::{Limits, Network};
use overply_store::{Held, NamedLock, Record, SnapshotId};
use serde::{Deserialize, Serialize};

use crate::control::RETRY_DELAY;
use crate::{Containers, Error, Mount, Result, Service};

/// As a shell reports SIGKILL.
pub(crate) const KILLED: u8 = 137;
pub(crate) const SHORT_ID_DIGITS: usize = 12;

/// Times are in seconds since 1970.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    pub id: String,
    pub name: String,
    /// As the user named it.
    pub image: String,
    pub image_id: Digest,
    pub created: i64,
    /// Orders the containers of one second.
    #[serde(default)]
    pub(crate) created_nanos: u32,
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    pub env: Vec<String>,
    pub working_dir: String,
    pub user: String,
    pub hostname: String,
    pub network: Network,
    pub mounts: Vec<Mount>,
    pub read_only: bool,
    pub terminal: bool,
    pub interactive: bool,
    pub auto_remove: bool,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub service: Service,
    /// The writable layer.
    pub layer: SnapshotId,
    /// 0 until the first start.
    pub started: i64,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    /// The time is unknown if the process that ran it was killed.
    Exited {
        code: u8,
        finished: Option<i64>,
    },
}

impl State {
    /// That of a container that has never started.
    pub(crate) const CREATED: Self = Self::Exited { code: 0, finished: None };

    pub fn exit_code(self) -> Option<u8> {
        if let Self::Exited { code, .. } = self { Some(code) } else { None }
    }

    pub fn finished(self) -> Option<i64> {
        if let Self::Exited { finished, .. } = self { finished } else { None }
    }
}

impl Record for Container {
    const KIND: &'static str = "container";
    const KEPT: bool = true;

    fn holds(&self) -> Vec<Held> {
        vec![Held::Snapshot(self.layer)]
    }
}

impl Container {
    pub fn short_id(&self) -> &str {
        self.id.get(..SHORT_ID_DIGITS).unwrap_or(&self.id)
    }

    /// False for one that is still being made, although a process holds it.
    pub fn is_running(&self) -> bool {
        self.state == State::Running && self.started != 0
    }

    pub fn state_name(&self) -> &'static str {
        match (self.started, self.state) {
            (0, _) => "created",
            (_, State::Running) => "running",
            (_, State::Exited { .. }) => "exited",
        }
    }

    pub fn argv(&self) -> Vec<String> {
        [&self.entrypoint[..], &self.cmd].concat()
    }

    pub fn uses_volume(&self, name: &str) -> bool {
        self.mounts.iter().any(|mount| mount.volume_name() == Some(name))
    }
}

impl Containers<'_> {
    /// Every container, the newest first.
    pub fn list(&self) -> Result<Vec<Container>> {
        Ok(self.lock_and_list()?.1)
    }

    /// By ID, name or the start of an ID.
    pub fn find(&self, text: &str) -> Result<Container> {
        find_among(self.list()?, text)
    }

    /// `None` once it has been removed.
    pub(crate) fn latest(&self, container: &Container) -> Result<Option<Container>> {
        Ok(self.list()?.into_iter().find(|latest| latest.id == container.id))
    }

    /// Gives the lock on records and the container's own, once nobody copies to it, makes it or removes it.
    pub(crate) fn claim_stopped(&self, name: &str) -> Result<(NamedLock, Container, NamedLock)> {
        loop {
            let (records, containers) = self.lock_and_list()?;
            let container = find_among(containers, name)?;
            if container.is_running() {
                return Err(Error::Running(name.to_owned()));
            }
            if let Some(claim) = self.try_claim(&container.id, &records)? {
                if container.state == (State::Exited { code: KILLED, finished: None }) {
                    // Its record says "running", which would seem true while it is claimed.
                    self.store.records().put(&container.id, &container)?;
                }
                return Ok((records, container, claim));
            }
            drop(records);
            std::thread::sleep(RETRY_DELAY);
        }
    }

    /// The images that containers were made from, which should outlive them.
    pub fn image_users(&self) -> Result<Users> {
        Ok(self.list()?.into_iter().rev().map(|container| (container.image_id, container.name)).collect())
    }

    /// Takes the lock on records, and lists under it. First it finishes the work of processes that were killed.
    pub(crate) fn lock_and_list(&self) -> Result<(NamedLock, Vec<Container>)> {
        'listing: loop {
            let (records, mut containers) = (self.lock_records()?, Vec::new());
            for (id, mut container) in self.store.records().list::<Container>()? {
                if container.state == State::Running
                    && let Some(claim) = self.try_claim(&id, &records)?
                {
                    // Its process may have ended in order since the list was read.
                    let Some(latest) = self.store.records().peek::<Container>(&id)? else { continue };
                    container = latest;
                    if container.state == State::Running && container.auto_remove {
                        drop(records);
                        self.erase(&container, true, &claim)?;
                        continue 'listing;
                    }
                    if container.state == State::Running {
                        container.state = State::Exited { code: KILLED, finished: None };
                    }
                }
                containers.push(container);
            }
            containers
                .sort_by_key(|container| std::cmp::Reverse((container.created, container.created_nanos)));
            return Ok((records, containers));
        }
    }

    /// The lock of whoever runs or removes the container. Under `records`, a mere look never makes another claim fail.
    pub(crate) fn try_claim(&self, id: &str, _records: &NamedLock) -> Result<Option<NamedLock>> {
        Ok(self.store.try_lock(&claim_name(id))?)
    }

    pub(crate) fn directories(&self) -> PathBuf {
        self.store.root().join("containers")
    }

    pub(crate) fn directory(&self, id: &str) -> PathBuf {
        self.directories().join(id)
    }
}

fn claim_name(id: &str) -> String {
    format!("container {id}")
}

fn find_among(mut containers: Vec<Container>, text: &str) -> Result<Container> {
    if let Some(named) = containers.iter().position(|container| container.name == text) {
        return Ok(containers.swap_remove(named));
    }
    containers.retain(|container| !text.is_empty() && container.id.starts_with(text));
    match containers.pop() {
        Some(container) if containers.is_empty() => Ok(container),
        Some(_) => Err(Error::AmbiguousContainer(text.to_owned())),
        None => Err(Error::NoSuchContainer(text.to_owned())),
    }
}
