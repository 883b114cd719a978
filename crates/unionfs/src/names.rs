//! Requests that look up, make, remove and move names. The kernel has checked permissions and types.

use overply_tree::{Device, Timestamp, Xattrs};
use rustix::fs::{FileType, RenameFlags};
use rustix::io::Errno;

use crate::acl;
use crate::attributes::{SET_GID, Stat};
use crate::error::Answer;
use crate::ino::Ino;
use crate::record::Record;
use crate::state::State;

pub(crate) const MAX_NAME_BYTES: usize = 255;

/// A listing starts with `.` and `..`.
const DOT_ENTRIES: usize = 2;
/// How many names are taken from a listing at a time.
const BATCH: usize = 32;

pub(crate) struct NewInode<'a> {
    pub file_type: FileType,
    pub mode: u32,
    pub umask: u32,
    pub uid: u32,
    pub gid: u32,
    pub device: Device,
    pub target: &'a [u8],
}

impl State {
    fn find(&mut self, directory: Ino, name: &[u8]) -> Answer<Option<Ino>> {
        if name.len() > MAX_NAME_BYTES {
            return Err(Errno::NAMETOOLONG.into());
        }
        let found = self.listing(directory)?.get(name)?;
        self.observer.look_up(&self.table, directory, name);
        Ok(found)
    }

    fn require_free(&mut self, directory: Ino, name: &[u8]) -> Answer<()> {
        self.find(directory, name)?.map_or(Ok(()), |_| Err(Errno::EXIST.into()))
    }

    /// Describes `ino` in a reply that gives the kernel a reference to it.
    fn hand_out(&mut self, ino: Ino) -> Answer<Stat> {
        *self.table.lookups(ino)? += 1;
        self.describe(ino)
    }

    pub fn look_up(&mut self, directory: Ino, name: &[u8]) -> Answer<Option<Stat>> {
        self.find(directory, name)?.map(|ino| self.hand_out(ino)).transpose()
    }

    pub fn forget(&mut self, ino: Ino, lookups: u64) {
        if let Ok(held) = self.table.lookups(ino) {
            *held = held.saturating_sub(lookups);
            self.table.collect(ino);
        }
    }

    /// Offers the entries that follow `offset`, each with the offset to resume from, until `accept` declines one.
    /// With `hands_out`, the kernel gets a reference to each.
    pub fn list(
        &mut self,
        directory: Ino,
        offset: usize,
        hands_out: bool,
        mut accept: impl FnMut(usize, &[u8], &Stat) -> bool,
    ) -> Answer<()> {
        let dots = [(&b"."[..], directory), (b"..", self.listing(directory)?.parent)];
        self.observer.list(&self.table, directory);
        for (position, (name, ino)) in dots.into_iter().enumerate().skip(offset) {
            if !accept(position + 1, name, &self.describe(ino)?) {
                return Ok(());
            }
        }
        let mut after = offset.checked_sub(DOT_ENTRIES + 1);
        loop {
            let entries = self.listing(directory)?.entries(after)?.take(BATCH);
            let batch: Vec<_> = entries.map(|(position, name, ino)| (position, name.to_vec(), ino)).collect();
            for (position, name, ino) in &batch {
                after = Some(*position);
                if !accept(position + DOT_ENTRIES + 1, name, &self.describe(*ino)?) {
                    return Ok(());
                }
                *self.table.lookups(*ino)? += u64::from(hands_out);
            }
            if batch.len() < BATCH {
                return Ok(());
            }
        }
    }

    pub fn create(&mut self, directory: Ino, name: &[u8], new: NewInode<'_>) -> Answer<Stat> {
        self.require_free(directory, name)?;
        let ino = self.create_unnamed(directory, new)?;
        self.commit(Record::Bind { directory, name, ino })?;
        self.touch(directory, true)?;
        self.hand_out(ino)
    }

    /// For `O_TMPFILE`.
    pub fn create_temporary(&mut self, directory: Ino, new: NewInode<'_>) -> Answer<Stat> {
        let ino = self.create_unnamed(directory, new)?;
        // The kernel takes this one link away again.
        Ok(Stat { links: 1, ..self.hand_out(ino)? })
    }

    fn create_unnamed(&mut self, directory: Ino, new: NewInode<'_>) -> Answer<Ino> {
        let NewInode { file_type, mode, umask, uid, gid, device, target } = new;
        let (uid, mut gid) = (self.owners.users.stored(uid), self.owners.groups.stored(gid));
        let above = &self.table.inode(directory)?.meta;
        let is_directory = file_type == FileType::Directory;
        let (mut mode, acls) = match file_type {
            FileType::Symlink => (mode, Xattrs::new()),
            _ => acl::inherit(above, mode, umask, is_directory),
        };
        if above.mode & SET_GID != 0 {
            gid = above.gid;
            mode |= if is_directory { SET_GID } else { 0 };
        }
        let (ino, now) = (self.table.next_ino, Timestamp::now());
        self.commit(Record::Create { ino, file_type, device, target })?;
        self.commit(Record::Meta { ino, mode: mode & 0o7777, uid, gid, mtime: now, ctime: now })?;
        for (name, value) in &acls {
            self.commit(Record::Xattr { ino, name, value: Some(value) })?;
        }
        self.table.inode(ino)?.atime = now;
        Ok(ino)
    }

    pub fn link(&mut self, ino: Ino, directory: Ino, name: &[u8]) -> Answer<Stat> {
        self.require_free(directory, name)?;
        self.commit(Record::Bind { directory, name, ino })?;
        self.touch(ino, false)?;
        self.touch(directory, true)?;
        self.hand_out(ino)
    }

    /// Both `unlink` and `rmdir`.
    pub fn remove(&mut self, directory: Ino, name: &[u8]) -> Answer<()> {
        let ino = self.find(directory, name)?.ok_or(Errno::NOENT)?;
        if self.table.inode(ino)?.is_directory() {
            self.observer.list(&self.table, ino);
            if !self.table.inode(ino)?.listing()?.is_empty()? {
                return Err(Errno::NOTEMPTY.into());
            }
        }
        let inode = self.table.inode(ino)?;
        inode.ctime = Timestamp::now();
        if inode.names > 1 {
            self.touch(ino, false)?;
        }
        self.commit(Record::Unbind { directory, name })?;
        self.table.collect(ino);
        self.touch(directory, true)
    }

    pub fn rename(&mut self, from: (Ino, &[u8]), to: (Ino, &[u8]), flags: RenameFlags) -> Answer<()> {
        if !(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE).contains(flags) {
            return Err(Errno::INVAL.into());
        }
        let moved = self.find(from.0, from.1)?.ok_or(Errno::NOENT)?;
        let mut arrivals = vec![(to, moved, self.listing(to.0)?.position(to.1)?)];
        match (self.find(to.0, to.1)?, flags.contains(RenameFlags::EXCHANGE)) {
            (Some(_), _) if flags.contains(RenameFlags::NOREPLACE) => return Err(Errno::EXIST.into()),
            (Some(other), _) if other == moved => return Ok(()),
            (Some(other), true) => {
                self.commit(Record::Unbind { directory: to.0, name: to.1 })?;
                arrivals.push((from, other, self.listing(from.0)?.position(from.1)?));
            }
            (Some(_), false) => self.remove(to.0, to.1)?,
            (None, true) => return Err(Errno::NOENT.into()),
            (None, false) => {}
        }
        self.commit(Record::Unbind { directory: from.0, name: from.1 })?;
        for ((directory, name), ino, replaced) in arrivals {
            self.commit(Record::Bind { directory, name, ino })?;
            if let Some(position) = replaced {
                self.table.inode(directory)?.listing_mut()?.restore_position(name, position);
            }
            self.touch(ino, false)?;
        }
        self.touch(from.0, true)?;
        self.touch(to.0, true)
    }
}
