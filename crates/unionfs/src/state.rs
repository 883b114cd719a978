//! A mounted layer: its table together with its files on the host.

use std::sync::Arc;

use overply_tree::Timestamp;

use crate::data_file::{DataFile, HostFile};
use crate::error::Answer;
use crate::id_view::Owners;
use crate::inode::Ino;
use crate::journal::{JOURNAL_FILE, Journal, replay};
use crate::listing::Listing;
use crate::lower_links::LowerLinks;
use crate::record::Record;
use crate::table::Table;
use crate::{Durability, Layer, UnionError};

pub(crate) struct State {
    pub table: Table,
    pub data: DataFile,
    pub lower_links: LowerLinks,
    pub owners: Owners,
    journal: Journal,
    durability: Durability,
}

impl State {
    pub fn open(layer: &Layer, durability: Durability, owners: Owners) -> Result<Self, UnionError> {
        let mut data = DataFile::open(&layer.directory)?;
        let (table, length) = replay(layer)?;
        let journal = Journal::open(layer.directory.join(JOURNAL_FILE), length)?;
        data.keep_only(table.inodes.values().flat_map(|inode| inode.addresses()).collect())?;
        let lower_links = LowerLinks::new(layer.parent.clone());
        Ok(Self { table, data, lower_links, owners, journal, durability })
    }

    /// Makes a change. Whatever can refuse it must have been checked before.
    pub fn commit(&mut self, record: Record<'_>) -> Answer<()> {
        self.table.apply(record)?;
        self.journal.push(record);
        Ok(())
    }

    /// The names in `directory`, all with inode numbers.
    pub fn listing(&mut self, directory: Ino) -> Answer<&Listing> {
        let listing = self.table.inode(directory)?.listing()?;
        if listing.first.is_none() && !listing.lower.children()?.is_empty() {
            self.commit(Record::Number { directory, first: self.table.next_ino })?;
        }
        Ok(self.table.inode(directory)?.listing()?)
    }

    /// Notes a change to the inode, and with `modified` also to its content.
    pub fn touch(&mut self, ino: Ino, modified: bool) -> Answer<()> {
        let inode = self.table.inode(ino)?;
        inode.ctime = Timestamp::now();
        inode.lost_capabilities = false;
        if modified {
            inode.meta.mtime = inode.ctime;
        }
        let record = Record::meta(ino, &inode.meta);
        self.commit(record)
    }

    /// Ends a request: from here on its changes survive the death of this process.
    pub fn settle(&mut self) -> Result<(), UnionError> {
        self.table.freed.drain(..).for_each(|range| self.data.free(range));
        self.journal.flush()?;
        if self.journal.wants_rewriting() {
            self.sync()?;
            self.journal.rewrite(&self.table, self.durability)?;
        }
        if self.data.wants_reclaiming() { self.reclaim() } else { Ok(()) }
    }

    fn reclaim(&mut self) -> Result<(), UnionError> {
        self.sync()?;
        self.data.reclaim()
    }

    fn sync(&self) -> Result<(), UnionError> {
        self.files_to_sync().iter().try_for_each(|file| file.sync())
    }

    /// In order: data before the records that point to it. None for a volatile layer.
    pub fn files_to_sync(&self) -> Vec<Arc<HostFile>> {
        match self.durability {
            Durability::Volatile => Vec::new(),
            Durability::Durable => vec![self.data.host.clone(), self.journal.host.clone()],
        }
    }

    /// Ends the mount.
    pub fn close(&mut self) -> Result<(), UnionError> {
        self.table.collect_all();
        self.settle()?;
        if self.data.has_freed() {
            self.reclaim()?;
        }
        // A child between fork and exec would otherwise keep the lock for a moment.
        self.data.host.file.unlock().map_err(UnionError::io("unlock", &self.data.host.path))
    }
}
