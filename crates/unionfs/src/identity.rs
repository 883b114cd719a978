//! Inode numbers and change times that last from one layer to the next, as on a disk. Git's index relies on them.
//!
//! A tree has neither, so a sealed layer keeps them in a file: a row for each name that it changed or was the
//! first to show. A name is known by its directory's number, so moving a directory takes one row. The newest
//! row of a name counts, unless something other than this filesystem has replaced the file since.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use overply_sys::mapping::{Mmap, map_immutable};
use overply_tree::{ContentId, Entry, Kind, Node, Placement, Timestamp};

use crate::UnionError;
use crate::ino::{Ino, ROOT};

const FILE: &str = "inodes";

/// Five little-endian numbers: the name's key, the file's fingerprint, the inode number, and the seconds and
/// nanoseconds of the change time. Rows are sorted by key, and followed by the first number that is unused.
type Row = [[u8; 8]; 5];
/// In place of an inode number: the name is gone, and its number may now be another name's.
const GONE: u64 = 0;

#[derive(Clone, Copy)]
pub(crate) struct Identity {
    pub number: u64,
    pub ctime: Timestamp,
}

/// What the layers below have kept. An inode that they do not know is numbered above all of theirs.
#[derive(Default)]
pub(crate) struct Identities {
    /// Newest first.
    files: Vec<Mmap>,
    newest: Option<PathBuf>,
    first_unused: u64,
    /// The earlier numbers that are in use. The kernel names an inode by its number.
    inos: HashMap<u64, Ino>,
}

impl Identities {
    pub fn open(below: &[PathBuf]) -> Result<Self, UnionError> {
        let mut all = Self::default();
        for directory in below {
            let path = directory.join(FILE);
            let file = match File::open(&path).and_then(|file| map_immutable(&file)) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                other => other.map_err(UnionError::io("read", &path))?,
            };
            if let (None, Some(last)) = (&all.newest, file.last_chunk()) {
                (all.newest, all.first_unused) = (Some(directory.clone()), u64::from_le_bytes(*last));
            }
            all.files.push(file);
        }
        Ok(all)
    }

    /// The directory of the newest layer that has kept any.
    pub fn newest(&self) -> Option<&Path> {
        self.newest.as_deref()
    }

    /// Of `node`, which lies in the directory with the number `directory`.
    pub fn find(&self, directory: u64, node: &Node) -> Option<Identity> {
        self.files.first()?;
        let wanted = key(directory, &node.name);
        let row = self.files.iter().find_map(|file| {
            let rows: &[Row] = file.as_chunks().0.as_chunks().0;
            Some(rows[rows.binary_search_by_key(&wanted, |row| u64::from_le_bytes(row[0])).ok()?])
        })?;
        let [_, known, number, seconds, nanos] = row.map(u64::from_le_bytes);
        let ctime = Timestamp { seconds: seconds.cast_signed(), nanos: nanos as u32 };
        ((ROOT + 1..self.first_unused).contains(&number) && known == fingerprint(&node.entry))
            .then_some(Identity { number, ctime })
    }

    /// Gives an earlier number to `ino`, unless another has it.
    pub fn claim(&mut self, number: u64, ino: Ino) -> bool {
        *self.inos.entry(number).or_insert(ino) == ino
    }

    pub fn new_number(&self, ino: Ino) -> u64 {
        if ino == ROOT { ROOT } else { self.first_unused + ino }
    }

    pub fn ino(&self, number: u64) -> Option<Ino> {
        if number == ROOT {
            return Some(ROOT);
        }
        number.checked_sub(self.first_unused).or_else(|| self.inos.get(&number).copied())
    }
}

/// The rows of a layer that is being sealed.
#[derive(Default)]
pub(crate) struct NewIdentities(BTreeMap<u64, [u64; 4]>);

impl NewIdentities {
    pub fn keep(&mut self, directory: u64, node: &Node, Identity { number, ctime }: Identity) {
        let row = [fingerprint(&node.entry), number, ctime.seconds.cast_unsigned(), ctime.nanos.into()];
        self.0.insert(key(directory, &node.name), row);
    }

    pub fn forget(&mut self, directory: u64, name: &[u8]) {
        self.0.entry(key(directory, name)).or_insert([0, GONE, 0, 0]);
    }

    pub fn write(&self, directory: &Path, first_unused: u64) -> Result<(), UnionError> {
        let numbers = self.0.iter().flat_map(|(&key, &rest)| [key].into_iter().chain(rest));
        let bytes: Vec<u8> = numbers.chain([first_unused]).flat_map(u64::to_le_bytes).collect();
        let path = directory.join(FILE);
        fs::write(&path, bytes).map_err(UnionError::io("write", &path))
    }
}

fn key(directory: u64, name: &[u8]) -> u64 {
    hash(&[directory], name)
}

/// A directory stays the same whatever is put into it.
fn fingerprint(entry: &Entry) -> u64 {
    let (location, target) = match &entry.kind {
        Kind::Directory => return 0,
        Kind::File(file) => match &file.placement {
            Placement::Whole(location) => (Some(location), &[][..]),
            Placement::Extents(extents) => (extents.first().map(|extent| &extent.location), &[][..]),
            Placement::Host { stamp, .. } => (None, &stamp[..]),
        },
        Kind::Symlink(target) => (None, &**target),
        _ => (None, &[][..]),
    };
    let (layer, offset) = location.map_or((0, 0), |location| (location.layer.0, location.offset));
    let (meta, link) = (&entry.meta, entry.link.map_or(0, |link| link.0));
    let [mode, uid, gid, nanos] = [meta.mode, meta.uid, meta.gid, meta.mtime.nanos].map(u64::from);
    hash(
        &[layer, offset, entry.size(), link, mode, uid, gid, meta.mtime.seconds.cast_unsigned(), nanos],
        target,
    )
}

fn hash(numbers: &[u64], text: &[u8]) -> u64 {
    let bytes: Vec<u8> =
        numbers.iter().flat_map(|number| number.to_le_bytes()).chain(text.iter().copied()).collect();
    u64::from_le_bytes(ContentId::of(&bytes).0.as_chunks().0[0])
}
