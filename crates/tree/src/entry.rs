//! One object in a filesystem.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::FileData;

pub type Xattrs = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    pub seconds: i64,
    pub nanos: u32,
}

impl Timestamp {
    pub fn from_seconds(seconds: i64) -> Self {
        Self { seconds, nanos: 0 }
    }

    pub fn now() -> Self {
        let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { seconds: elapsed.as_secs().cast_signed(), nanos: elapsed.subsec_nanos() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    /// Permission, set-id and sticky bits, without the file type.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub mtime: Timestamp,
    pub xattrs: Xattrs,
}

impl Meta {
    /// Owned by root, dated 1970.
    pub fn with_mode(mode: u32) -> Self {
        Self { mode, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device {
    pub major: u32,
    pub minor: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory,
    File(FileData),
    Symlink(Box<[u8]>),
    CharDevice(Device),
    BlockDevice(Device),
    Fifo,
}

/// Entries that are written to one layer with the same id are names of one inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LinkId(pub u64);

impl LinkId {
    /// The same group as seen from `scope`: groups of different scopes are different.
    pub fn within(self, scope: u64) -> Self {
        // The finaliser of SplitMix64. Ids are stored, so the mix may not vary between runs.
        let mix = |mut value: u64| {
            value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            value ^ (value >> 31)
        };
        Self(mix(self.0 ^ mix(scope.wrapping_add(0x9e37_79b9_7f4a_7c15))))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub meta: Meta,
    pub kind: Kind,
    pub link: Option<LinkId>,
}

impl Entry {
    pub fn new(meta: Meta, kind: Kind) -> Self {
        Self { meta, kind, link: None }
    }

    pub fn directory(meta: Meta) -> Self {
        Self::new(meta, Kind::Directory)
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.kind, Kind::Directory)
    }

    pub fn file(&self) -> Option<&FileData> {
        match &self.kind {
            Kind::File(file) => Some(file),
            _ => None,
        }
    }

    /// The bytes of a regular file; zero for anything else.
    pub fn size(&self) -> u64 {
        self.file().map_or(0, |file| file.size)
    }

    /// Whether the two are known to be alike without reading any content.
    pub fn same_as(&self, other: &Self) -> bool {
        let same_kind = match (&self.kind, &other.kind) {
            (Kind::File(ours), Kind::File(theirs)) => ours.same_bytes_as(theirs),
            (ours, theirs) => ours == theirs,
        };
        same_kind && self.meta == other.meta && self.link == other.link
    }
}
