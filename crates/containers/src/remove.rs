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
            let records = self.lock_records()?;
            match self.try_claim(&container.id, &records)? {
                Some(_claim) => return self.erase(&container, volumes, &records),
                None if force => self.request_stop(&container.id),
                None => return Err(Error::Running(name.to_owned())),
            }
            drop(records);
            std::thread::sleep(STOP_POLL);
        }
    }

    /// Removes every container that is not running, and gives them.
    pub(crate) fn remove_stopped(&self) -> Result<Vec<Container>> {
        let records = self.lock_records()?;
        let mut removed = Vec::new();
        for container in self.list_locked(&records)? {
            if let Some(_claim) = self.try_claim(&container.id, &records)? {
                self.erase(&container, false, &records)?;
                removed.push(container);
            }
        }
        // A process that was killed before it made a record may have left a directory.
        for entry in fs::read_dir(self.directories()).into_iter().flatten().flatten() {
            if self.try_claim(&entry.file_name().to_string_lossy(), &records)?.is_some() {
                remove_directory(&entry.path())?;
            }
        }
        Ok(removed)
    }

    pub(crate) fn discard(&self, session: Session) -> Result<()> {
        if session.is_recorded {
            return self.erase(&session.container, true, &self.lock_records()?);
        }
        Ok(remove_directory(&self.directory(&session.container.id))?)
    }

    /// The caller has claimed the container.
    pub(crate) fn erase(&self, container: &Container, volumes: bool, records: &NamedLock) -> Result<()> {
        let directory = self.directory(&container.id);
        overply_runtime::wait_until_ended(&directory)?;
        self.store.records().remove::<Container>(&container.id)?;
        remove_directory(&directory)?;
        let anonymous = container.mounts.iter().filter_map(|mount| match &mount.source {
            Source::Volume { name, anonymous: true, .. } if volumes => Some(name.as_str()),
            _ => None,
        });
        self.remove_unused_volumes(anonymous, records)?;
        Ok(self.store.collector().delete(&container.holds())?)
    }
}
