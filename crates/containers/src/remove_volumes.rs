//! Removing volumes. Under the lock on records they are only renamed, to `.REMOVAL.NUMBER`, and whoever
//! holds the lock called `REMOVAL` deletes them.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use overply_disk::OrDiskError;
use overply_store::{Edits, remove_directory};

use crate::{Container, Containers, Error, Mount, Result, Volume, names};

impl Containers<'_> {
    pub fn remove_volume(&self, name: &str) -> Result<()> {
        loop {
            let user = self.list()?.into_iter().find(|container| container.uses_volume(name));
            self.volume(name)?;
            if let Some(user) = user {
                return Err(Error::VolumeInUse { volume: name.to_owned(), container: user.name });
            }
            if !self.remove_unused_volumes(vec![name.to_owned()], None)?.is_empty() {
                return Ok(());
            }
        }
    }

    /// Removes those of `volumes` that no container uses but the one with the ID `owner`, and gives them.
    pub(crate) fn remove_unused_volumes(
        &self,
        mut volumes: Vec<String>,
        owner: Option<&str>,
    ) -> Result<Vec<String>> {
        if volumes.is_empty() {
            return Ok(volumes);
        }
        let removal = names::random_id()?;
        let _removing = self.store.lock(&removal)?;
        let aside = |number: usize| self.volume_directory(&format!(".{removal}.{number}"));

        let records = self.lock_records()?;
        let containers = self.store.records().list::<Container>()?;
        let others = containers.iter().filter(|(id, _)| Some(id.as_str()) != owner);
        let used: HashSet<&str> =
            others.flat_map(|(_, other)| &other.mounts).filter_map(Mount::volume_name).collect();
        volumes.retain(|name| !used.contains(name.as_str()));
        for (number, directory) in volumes.iter().map(|name| self.volume_directory(name)).enumerate() {
            match fs::rename(&directory, aside(number)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                renamed => renamed.or_cannot("remove", directory.display())?,
            }
        }
        drop(records);

        // Files first: on a full disk the database needs the space that they free.
        (0..volumes.len()).try_for_each(|number| self.delete_volume_files(&aside(number)))?;
        self.finish_volume_removals()?;
        let (_records, mut edits) = (self.lock_records()?, Edits::default());
        // One that has a directory again was made anew meanwhile.
        volumes
            .iter()
            .filter(|name| !self.volume_path(name).exists())
            .for_each(|name| edits.remove::<Volume>(name));
        self.store.records().apply_later(edits);
        self.store.flush()?;
        Ok(volumes)
    }

    /// A link into the pool goes last, so that an interrupted removal is found again.
    fn delete_volume_files(&self, directory: &Path) -> Result<()> {
        remove_directory(&self.follow_into_pool(directory)?)?;
        Ok(remove_directory(directory)?)
    }

    /// Deletes what interrupted removals have left.
    pub(crate) fn finish_volume_removals(&self) -> Result<()> {
        for entry in fs::read_dir(self.volume_directories()).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if let ["", removal, _] = name.split('.').collect::<Vec<_>>()[..]
                && let Some(_removing) = self.store.try_lock(removal)?
            {
                self.delete_volume_files(&entry.path())?;
            }
        }
        Ok(())
    }
}
