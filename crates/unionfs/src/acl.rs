//! POSIX access control lists. The kernel checks and enforces them; keeping them in step with the mode, and
//! passing them on to new files, is left to the filesystem.

use overply_tree::{Meta, Xattrs};

use crate::id_view::{IdView, Owners};

pub(crate) const ACCESS: &[u8] = b"system.posix_acl_access";
pub(crate) const DEFAULT: &[u8] = b"system.posix_acl_default";

const VERSION_BYTES: usize = 4;
/// A tag and permissions of 16 bits each, and an id, all little-endian. Only the low bytes of the first two are used.
type Entry = [u8; 8];
const TAG: usize = 0;
const PERMISSIONS: usize = 2;

const OWNER: u8 = 0x01;
const USER: u8 = 0x02;
const OWNING_GROUP: u8 = 0x04;
const GROUP: u8 = 0x08;
const MASK: u8 = 0x10;
const OTHER: u8 = 0x20;

/// An attribute's value.
pub(crate) struct Acl(pub Vec<u8>);

pub(crate) fn is_acl(name: &[u8]) -> bool {
    name == ACCESS || name == DEFAULT
}

impl Acl {
    pub fn of(meta: &Meta, name: &[u8]) -> Option<Self> {
        meta.xattrs.get(name).cloned().map(Self)
    }

    fn entries(&mut self) -> &mut [Entry] {
        self.0.get_mut(VERSION_BYTES..).unwrap_or_default().as_chunks_mut().0
    }

    /// The three permissions that a mode shows, each with its place in the mode.
    fn classes(&mut self) -> impl Iterator<Item = (&mut u8, u32)> {
        let group = if self.exceeds_mode() { MASK } else { OWNING_GROUP };
        self.entries().iter_mut().filter_map(move |entry| {
            let class = [OTHER, group, OWNER].iter().position(|&tag| tag == entry[TAG])?;
            Some((&mut entry[PERMISSIONS], 3 * class as u32))
        })
    }

    /// Otherwise it is not stored as an access list.
    pub fn exceeds_mode(&mut self) -> bool {
        self.entries().iter().any(|entry| entry[TAG] == MASK)
    }

    /// `mode` with the permissions of this list.
    pub fn applied_to(&mut self, mode: u32) -> u32 {
        self.classes()
            .fold(mode & !0o777, |mode, (permissions, shift)| mode | u32::from(*permissions & 7) << shift)
    }

    pub fn follow(&mut self, mode: u32) {
        self.classes().for_each(|(permissions, shift)| *permissions = (mode >> shift) as u8 & 7);
    }

    /// With each user and group that it names passed through `translate`.
    pub fn translated(mut self, owners: &Owners, translate: fn(&IdView, u32) -> u32) -> Self {
        for [tag, _, _, _, id @ ..] in self.entries() {
            match *tag {
                USER => *id = translate(&owners.users, u32::from_le_bytes(*id)).to_le_bytes(),
                GROUP => *id = translate(&owners.groups, u32::from_le_bytes(*id)).to_le_bytes(),
                _ => {}
            }
        }
        self
    }
}

/// The mode and the lists of a new inode in `directory`. A default list takes the place of the umask.
pub(crate) fn inherit(directory: &Meta, mode: u32, umask: u32, is_directory: bool) -> (u32, Xattrs) {
    let Some(mut acl) = Acl::of(directory, DEFAULT) else { return (mode & !umask, Xattrs::new()) };
    let mut lists = Xattrs::from_iter(is_directory.then(|| (DEFAULT.to_vec(), acl.0.clone())));
    let mode = mode & acl.applied_to(mode);
    acl.follow(mode);
    lists.extend(acl.exceeds_mode().then(|| (ACCESS.to_vec(), acl.0)));
    (mode, lists)
}
