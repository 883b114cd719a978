//! A mounted layer: its table together with its files on the host.

use std::collections::{HashMap, HashSet};

use overply_tree::Timestamp;
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::data_file::DataFile;
use crate::error::Answer;
use crate::id_view::Owners;
use crate::ino::Ino;
use crate::inode::NO_DEVICE;
use crate::journal::{JOURNAL_FILE, Journal, replay};
use crate::listing::Listing;
use crate::lower_links::LowerLinks;
use crate::observer::Observer;
use crate::record::Record;
use crate::sockets::Sockets;
use crate::table::Table;
use crate::{Durability, Layer, UnionError};

/// Freed space goes back to the host once there is this much.
const RECLAIM_BYTES: u64 = 16 << 20;

pub(crate) struct State {
    pub table: Table,
    pub data: DataFile,
    pub journal: Journal,
    pub lower_links: LowerLinks,
    pub sockets: Sockets,
    pub owners: Owners,
    pub observer: Observer,
    /// The files of a durable layer that were written since the last sync began.
    pub unsynced: HashSet<Ino>,
    /// Those whose writes a failed sync may have lost, until their own `fsync` has said so.
    pub lost: HashMap<Ino, Errno>,
    /// Whether any freed space is worth a sync, as on a full disk.
    pub needs_space: bool,
}

impl State {
    pub fn open(
        layer: &Layer,
        durability: Durability,
        owners: Owners,
        observer: Observer,
    ) -> Result<Self, UnionError> {
        let mut data = DataFile::open(&layer.directory, durability)?;
        let (table, intact) = replay(layer)?;
        // A journal has already taken over the sockets that it wants.
        let sockets = Sockets::left_in(table.identities.newest().filter(|_| intact.is_empty()))?;
        let journal = Journal::open(layer.directory.join(JOURNAL_FILE), intact, durability)?;
        data.keep_only(table.inodes.values().flat_map(|inode| inode.addresses()).collect())?;
        let lower_links = LowerLinks::new(layer.parent.clone());
        let (unsynced, lost, needs_space) = Default::default();
        Ok(Self { table, data, journal, lower_links, sockets, owners, observer, unsynced, lost, needs_space })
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
        for (name, meta) in self.sockets.take(self.table.number(directory)) {
            if self.table.inode(directory)?.listing()?.get(&name)?.is_none() {
                let ino = self.table.next_ino;
                self.commit(Record::Create {
                    ino,
                    file_type: FileType::Socket,
                    device: NO_DEVICE,
                    target: &[],
                })?;
                self.commit(Record::meta(ino, &meta, meta.mtime))?;
                self.commit(Record::Bind { directory, name: &name, ino })?;
            }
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
        let record = Record::meta(ino, &inode.meta, inode.ctime);
        self.commit(record)
    }

    /// Ends a request: from here on its changes survive the death of this process.
    pub fn settle(&mut self) -> Result<(), UnionError> {
        self.table.freed.drain(..).for_each(|range| self.data.free(range));
        self.journal.flush()
    }

    pub fn wants_reclaiming(&self) -> bool {
        self.data.freed().1 >= if self.needs_space { 1 } else { RECLAIM_BYTES }
    }
}
