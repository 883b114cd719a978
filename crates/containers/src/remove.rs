//! Removing containers.

use std::fs;
use std::time::Duration;

use overply_store::{NamedLock, Record, remove_directory};

use crate::start::Session;
use crate::{Container, Containers, Error, Result, Source};

const STOP_POLL: Duration = Duration::from_millis(10);

impl Containers<'_> {
    /// With `force`, a running container is killed first. With `volumes`, its anonymous volumes go too.
    pub fn remove(&self, name: &str, force: bool, volumes: bool) -> Result<()> {
        let container = self.find(name)?;
        loop {
            let claim = self.try_claim(&container.id, &self.lock_records()?)?;
            match claim {
                Some(claim) => return self.erase(&container, volumes, &claim),
                None if force => self.request_stop(&container.id),
                None => return Err(Error::Running(name.to_owned())),
            }
            std::thread::sleep(STOP_POLL);
        }
    }

    /// Removes every container that is not running, and gives them.
    pub(crate) fn remove_stopped(&self) -> Result<Vec<Container>> {
        let mut removed = Vec::new();
        for container in self.list()? {
            let claim = self.try_claim(&container.id, &self.lock_records()?)?;
            if let Some(claim) = claim {
                self.erase(&container, false, &claim)?;
                removed.push(container);
            }
        }
        // A process that was killed before it made a record may have left a directory.
        for entry in fs::read_dir(self.directories()).into_iter().flatten().flatten() {
            let id = entry.file_name().to_string_lossy().into_owned();
            let claim = self.try_claim(&id, &self.lock_records()?)?;
            if claim.is_some() && self.store.records().peek::<Container>(&id)?.is_none() {
                remove_directory(&entry.path())?;
            }
        }
        Ok(removed)
    }

    pub(crate) fn discard(&self, session: Session) -> Result<()> {
        if session.is_recorded {
            return self.erase(&session.container, true, &session.claim);
        }
        Ok(remove_directory(&self.directory(&session.container.id))?)
    }

    /// The record goes after the volumes, so that they are still found if this is interrupted.
    pub(crate) fn erase(&self, container: &Container, volumes: bool, _claim: &NamedLock) -> Result<()> {
        let directory = self.directory(&container.id);
        overply_runtime::wait_until_ended(&directory)?;
        if volumes || container.auto_remove {
            let anonymous = container.mounts.iter().filter_map(|mount| match &mount.source {
                Source::Volume { name, anonymous: true, .. } => Some(name.clone()),
                _ => None,
            });
            self.remove_unused_volumes(anonymous.collect(), Some(&container.id))?;
        }
        let records = self.lock_records()?;
        self.store.records().remove::<Container>(&container.id)?;
        drop(records);
        remove_directory(&directory)?;
        Ok(self.store.collector().delete(&container.holds())?)
    }
}
