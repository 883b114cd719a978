//! A tree's entries as the file transfer describes them.

use overply_context::is_private_xattr;
use overply_tree::{Device, Entry, FileData, Kind, Meta, Placement, Timestamp};

use crate::wire::{Stat, Xattr};

const DIRECTORY: u32 = 1 << 31;
const SYMLINK: u32 = 1 << 27;
const DEVICE: u32 = 1 << 26;
const FIFO: u32 = 1 << 25;
const SOCKET: u32 = 1 << 24;
const CHARACTER: u32 = 1 << 21;
const IRREGULAR: u32 = 1 << 19;
/// Set-user-id, set-group-id and sticky: Go's bit, and the kernel's.
const SPECIAL_BITS: [(u32, u32); 3] = [(1 << 23, 0o4000), (1 << 22, 0o2000), (1 << 20, 0o1000)];
const NANOSECONDS: i64 = 1_000_000_000;

/// It belongs to root, and a file has its size but no contents yet. `None` for what no image can hold.
pub fn to_entry(stat: &Stat) -> Option<Entry> {
    let has = |bit: u32| stat.mode & bit != 0;
    let device = Device { major: stat.major as u32, minor: stat.minor as u32 };
    let kind = match () {
        () if has(SOCKET | IRREGULAR) => return None,
        () if has(DIRECTORY) => Kind::Directory,
        () if has(SYMLINK) => Kind::Symlink(stat.link[..].into()),
        () if has(FIFO) => Kind::Fifo,
        () if has(CHARACTER) => Kind::CharDevice(device),
        () if has(DEVICE) => Kind::BlockDevice(device),
        () => Kind::File(FileData {
            size: stat.size.max(0).cast_unsigned(),
            placement: Placement::zeros(),
            id: None,
        }),
    };
    let special: u32 = SPECIAL_BITS.iter().filter(|(go, _)| has(*go)).map(|(_, kernel)| kernel).sum();
    let carried = stat.xattrs.iter().filter(|xattr| !is_private_xattr(&xattr.name));
    let meta = Meta {
        mtime: Timestamp {
            seconds: stat.modified.div_euclid(NANOSECONDS),
            nanos: stat.modified.rem_euclid(NANOSECONDS) as u32,
        },
        xattrs: carried.map(|xattr| (xattr.name.clone(), xattr.value.clone())).collect(),
        ..Meta::with_mode(if has(SYMLINK) { 0o777 } else { stat.mode & 0o777 | special })
    };
    Some(Entry::new(meta, kind))
}

pub fn of_entry(path: &[u8], entry: &Entry) -> Stat {
    let (Meta { mode, mtime, xattrs, .. }, none) = (&entry.meta, Device { major: 0, minor: 0 });
    let (kind, link, device) = match &entry.kind {
        Kind::File(_) => (0, &[][..], none),
        Kind::Directory => (DIRECTORY, &[][..], none),
        Kind::Symlink(target) => (SYMLINK, &target[..], none),
        Kind::Fifo => (FIFO, &[][..], none),
        Kind::CharDevice(device) => (DEVICE | CHARACTER, &[][..], *device),
        Kind::BlockDevice(device) => (DEVICE, &[][..], *device),
    };
    let special: u32 = SPECIAL_BITS.iter().filter(|(_, kernel)| mode & kernel != 0).map(|(go, _)| go).sum();
    Stat {
        path: path.to_vec(),
        mode: kind | special | mode & 0o777,
        size: entry.size().cast_signed(),
        modified: mtime.seconds.saturating_mul(NANOSECONDS).saturating_add(mtime.nanos.into()),
        link: link.to_vec(),
        major: device.major.into(),
        minor: device.minor.into(),
        xattrs: xattrs
            .iter()
            .map(|(name, value)| Xattr { name: name.clone(), value: value.clone() })
            .collect(),
    }
}
