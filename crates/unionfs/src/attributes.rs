//! Requests that read and change metadata and extended attributes. None of them touches data.

use overply_tree::{Device, Placement, Timestamp};
use rustix::fs::{FileType, XattrFlags};
use rustix::io::Errno;

use crate::acl::{self, Acl, is_acl};
use crate::error::Answer;
use crate::id_view::{IdView, Owners};
use crate::ino::Ino;
use crate::inode::{Body, Inode};
use crate::record::Record;
use crate::state::State;

const SET_UID: u32 = 0o4000;
pub(crate) const SET_GID: u32 = 0o2000;
const GROUP_EXECUTE: u32 = 0o010;

/// For the names and values of one inode together. It is also the most that the kernel can list.
const MAX_XATTR_BYTES: usize = 64 << 10;
const XATTR_NAMESPACES: [&[u8]; 3] = [b"user.", b"security.", b"trusted."];
const CAPABILITIES: &[u8] = b"security.capability";

pub(crate) struct Stat {
    /// Also what the kernel calls the inode by.
    pub number: u64,
    pub file_type: FileType,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub links: u32,
    pub size: u64,
    /// The size less the holes.
    pub stored: u64,
    pub device: Device,
    pub atime: Timestamp,
    pub mtime: Timestamp,
    pub ctime: Timestamp,
    /// Whether the kernel must ask again before it relies on this.
    pub provisional: bool,
}

impl Stat {
    /// `new_number` is for an inode that has no earlier one.
    fn of(new_number: u64, inode: &Inode, owners: &Owners) -> Self {
        let links = match &inode.body {
            // Like OverlayFS, a merged directory says 1, which means "not counted".
            Body::Directory(listing) if inode.names > 0 && inode.lower.is_none() => {
                u32::try_from(listing.subdirectories + 2).unwrap_or(1)
            }
            _ => inode.names,
        };
        let stored = match (&inode.body, inode.lower_file().map(|file| &file.placement)) {
            (Body::File { spans, .. }, _) => spans.bytes(),
            (_, Some(Placement::Extents(extents))) => extents.iter().map(|extent| extent.length).sum(),
            (Body::Symlink(_), _) => 0,
            _ => inode.size(),
        };
        Self {
            number: inode.own_number().unwrap_or(new_number),
            file_type: inode.file_type(),
            mode: inode.meta.mode,
            uid: owners.users.shown(inode.meta.uid),
            gid: owners.groups.shown(inode.meta.gid),
            links,
            size: inode.size(),
            stored,
            device: inode.device(),
            atime: inode.atime,
            mtime: inode.meta.mtime,
            ctime: inode.ctime,
            // An entry's inode number is also its handle, so a shared number has to wait for `State::stat`.
            provisional: inode.lower_link().is_some(),
        }
    }
}

#[derive(Default, PartialEq)]
pub(crate) struct NewAttributes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: Option<Timestamp>,
    pub mtime: Option<Timestamp>,
    pub drop_set_id: bool,
}

impl Inode {
    pub fn drop_set_id(&mut self) {
        if !self.is_directory() {
            self.meta.mode &= !if self.meta.mode & GROUP_EXECUTE == 0 { SET_UID } else { SET_UID | SET_GID };
        }
    }
}

impl State {
    pub fn describe(&mut self, ino: Ino) -> Answer<Stat> {
        let new_number = self.table.identities.new_number(ino);
        self.table.peek(ino, |inode| Stat::of(new_number, inode, &self.owners))
    }

    pub fn stat(&mut self, ino: Ino) -> Answer<Stat> {
        let mut stat = self.describe(ino)?;
        if std::mem::take(&mut stat.provisional)
            && let (Some(link), earlier) =
                self.table.peek(ino, |inode| (inode.lower_link(), inode.earlier_number))?
            && let Some(home) = self.table.home(ino)
            && let Some(group) = self.lower_links.group(link, home)?
        {
            stat.number = self.lower_links.number(link, earlier.map_or(group.number, u64::from));
            stat.links *= group.names;
        }
        Ok(stat)
    }

    pub fn set_attributes(&mut self, ino: Ino, new: &NewAttributes, by_root: bool) -> Answer<Stat> {
        if let Some(size) = new.size {
            self.commit(Record::Resize { ino, size })?;
        }
        let inode = self.table.inode(ino)?;
        // An empty request is what the kernel leaves of `chown(-1, -1)`, and what it sends before a write to
        // a file with privileges. Root may have lost only capabilities to that write, which will say itself
        // whether the set-id bits go too.
        let is_empty = *new == NewAttributes::default();
        let write_decides = is_empty && by_root && inode.lost_capabilities;
        if new.drop_set_id || (is_empty && !write_decides) {
            inode.drop_set_id();
        }
        let meta = &mut inode.meta;
        meta.mode = new.mode.map_or(meta.mode, |mode| mode & 0o7777);
        meta.uid = new.uid.map_or(meta.uid, |uid| self.owners.users.stored(uid));
        meta.gid = new.gid.map_or(meta.gid, |gid| self.owners.groups.stored(gid));
        meta.mtime = new.mtime.unwrap_or(meta.mtime);
        inode.atime = new.atime.unwrap_or(inode.atime);
        if let (Some(mode), Some(mut acl)) = (new.mode, Acl::of(&inode.meta, acl::ACCESS)) {
            acl.follow(mode);
            self.commit(Record::Xattr { ino, name: acl::ACCESS, value: Some(&acl.0) })?;
        }
        self.touch(ino, new.size.is_some() && new.mtime.is_none())?;
        Ok(Stat { provisional: write_decides, ..self.stat(ino)? })
    }

    pub fn link_target(&mut self, ino: Ino) -> Answer<Vec<u8>> {
        self.table.peek(ino, |inode| match &inode.body {
            Body::Symlink(target) => Ok(target.to_vec()),
            _ => Err(Errno::INVAL.into()),
        })?
    }

    pub fn xattr(&mut self, ino: Ino, name: &[u8]) -> Answer<Vec<u8>> {
        let value =
            self.table.peek(ino, |inode| inode.meta.xattrs.get(name).cloned())?.ok_or(Errno::NODATA)?;
        Ok(if is_acl(name) { Acl(value).translated(&self.owners, IdView::shown).0 } else { value })
    }

    /// Each name with a zero byte after it.
    pub fn xattr_names(&mut self, ino: Ino, privileged: bool) -> Answer<Vec<u8>> {
        self.table.peek(ino, |inode| {
            let visible =
                inode.meta.xattrs.keys().filter(|name| privileged || !name.starts_with(b"trusted."));
            visible.flat_map(|name| name.iter().copied().chain([0])).collect()
        })
    }

    /// As `chmod` does, this takes the set-group-id bit unless the caller `is_in_group` of the file.
    pub fn set_acl(
        &mut self,
        ino: Ino,
        name: &[u8],
        value: &[u8],
        is_in_group: impl FnOnce(u32) -> bool,
    ) -> Answer<()> {
        let mut acl = Acl(value.to_vec()).translated(&self.owners, IdView::stored);
        let (meta, is_access) = (&mut self.table.inode(ino)?.meta, name == acl::ACCESS);
        if is_access {
            meta.mode = acl.applied_to(meta.mode);
            if meta.mode & SET_GID != 0 && !is_in_group(self.owners.groups.shown(meta.gid)) {
                meta.mode &= !SET_GID;
            }
        }
        let value = (!is_access || acl.exceeds_mode()).then_some(&*acl.0);
        self.commit(Record::Xattr { ino, name, value })?;
        self.touch(ino, false)
    }

    pub fn set_xattr(&mut self, ino: Ino, name: &[u8], value: &[u8], flags: XattrFlags) -> Answer<()> {
        if !XATTR_NAMESPACES.iter().any(|namespace| name.starts_with(namespace)) {
            return Err(Errno::OPNOTSUPP.into());
        }
        let xattrs = &self.table.inode(ino)?.meta.xattrs;
        let others = xattrs.iter().filter(|(other, _)| *other != name);
        let taken: usize = others.map(|(name, value)| name.len() + 1 + value.len()).sum();
        match xattrs.contains_key(name) {
            true if flags.contains(XattrFlags::CREATE) => return Err(Errno::EXIST.into()),
            false if flags.contains(XattrFlags::REPLACE) => return Err(Errno::NODATA.into()),
            _ if taken + name.len() + 1 + value.len() > MAX_XATTR_BYTES => return Err(Errno::NOSPC.into()),
            _ => self.commit(Record::Xattr { ino, name, value: Some(value) })?,
        }
        self.touch(ino, false)
    }

    pub fn remove_xattr(&mut self, ino: Ino, name: &[u8]) -> Answer<()> {
        if !self.table.peek(ino, |inode| inode.meta.xattrs.contains_key(name))? {
            return if is_acl(name) { Ok(()) } else { Err(Errno::NODATA.into()) };
        }
        self.commit(Record::Xattr { ino, name, value: None })?;
        self.touch(ino, false)?;
        self.table.inode(ino)?.lost_capabilities = name == CAPABILITIES;
        Ok(())
    }
}
