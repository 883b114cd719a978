//! Cuts a layer's tar into pieces, and produces the plain bytes of any one of them.
//!
//! The cuts depend only on the tar's own content, so an edit changes the piece that holds it and
//! seldom another. A large file's data is cut apart from its header, so that its pieces survive a
//! move or a change of owner.

use std::collections::HashMap;
use std::ops::Range;

use overply_tree::{Change, ContentReader, Entry, FileData, Kind, LinkId, Meta, Timestamp, TreePath};

use super::dialect::{Dialect, WHITEOUT_PREFIX, is_privileged_xattr};
use crate::tar::{self, Header, Type};
use crate::{Error, Result};

const LARGE_FILE: u64 = 512 << 10;
const DATA_PIECE: u64 = 1 << 20;
const MIN_PIECE: u64 = 256 << 10;
const MAX_PIECE: u64 = 2 << 20;
/// The mean distance between cuts, once a piece has its least size.
const CUT_DISTANCE: u64 = 1 << 20;

pub(super) enum Span<'a> {
    /// Headers, with the data of all but a large file, which can only come last.
    Entries(Range<usize>),
    Data {
        path: &'a TreePath,
        file: &'a FileData,
        range: Range<u64>,
    },
    End,
}

pub(super) struct Plan<'a> {
    pub spans: Vec<Span<'a>>,
    changes: &'a [Change],
    clamp_mtime: Option<i64>,
    /// For each change that is a further name of an inode, the first name.
    link_targets: HashMap<usize, &'a TreePath>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(changes: &'a [Change], dialect: Dialect, clamp_mtime: Option<i64>) -> Result<Self> {
        let mut plan = Self { spans: Vec::new(), changes, clamp_mtime, link_targets: HashMap::new() };
        let mut first_names: HashMap<LinkId, &TreePath> = HashMap::new();
        let (mut start, mut filled) = (0, 0);
        for (index, change) in changes.iter().enumerate() {
            check(change, dialect)?;
            let path = change.path();
            if let Some(link) =
                change.entry().filter(|entry| !entry.is_directory()).and_then(|entry| entry.link)
            {
                let first = *first_names.entry(link).or_insert(path);
                if first != path {
                    plan.link_targets.insert(index, first);
                }
            }
            let data = plan.data(index);
            let large = data.filter(|file| file.size >= LARGE_FILE);
            let weight = weight(change) + data.map_or(0, |file| file.size);
            filled += weight;
            let is_border =
                filled >= MAX_PIECE || (filled >= MIN_PIECE && hash(path) % CUT_DISTANCE < weight);
            if large.is_some() || is_border || index + 1 == changes.len() {
                plan.spans.push(Span::Entries(start..index + 1));
                (start, filled) = (index + 1, 0);
            }
            if let Some(file) = large {
                let starts = (0..file.size).step_by(DATA_PIECE as usize);
                let ranges = starts.map(|start| start..file.size.min(start + DATA_PIECE));
                plan.spans.extend(ranges.map(|range| Span::Data { path, file, range }));
            }
        }
        plan.spans.push(Span::End);
        Ok(plan)
    }

    /// Replaces the contents of `out` with the plain bytes of `span`.
    pub(super) fn render(&self, span: &Span, content: &dyn ContentReader, out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        let append_data = |out: &mut Vec<u8>, path: &TreePath, file, range: Range<u64>| {
            let (start, len) = (out.len(), range.end - range.start);
            append_zeros(out, len as usize + tar::padding(len).len());
            content
                .read_at(file, range.start, &mut out[start..][..len as usize])
                .map_err(|error| Error::Entry { path: path.clone(), reason: error.to_string() })
        };
        match span {
            Span::Entries(indices) => {
                for index in indices.clone() {
                    self.header(index).encode(out)?;
                    if let Some(file) = self.data(index).filter(|file| (1..LARGE_FILE).contains(&file.size)) {
                        append_data(out, self.changes[index].path(), file, 0..file.size)?;
                    }
                }
            }
            Span::Data { path, file, range } => append_data(out, path, file, range.clone())?,
            Span::End => out.extend_from_slice(&tar::END),
        }
        Ok(())
    }

    /// The file whose bytes follow this change's header.
    fn data(&self, index: usize) -> Option<&'a FileData> {
        self.changes[index].entry()?.file().filter(|_| !self.link_targets.contains_key(&index))
    }

    fn header(&self, index: usize) -> Header {
        match &self.changes[index] {
            Change::Delete { path } => {
                let marker = path.parent().unwrap_or_default().join(&[WHITEOUT_PREFIX, path.name()].concat());
                Header { path: marker.as_bytes().to_vec(), ..Header::default() }
            }
            Change::Put { path, entry } => {
                let mut header = describe(path, entry);
                header.mtime = header.mtime.min(self.clamp_mtime.unwrap_or(i64::MAX));
                // A link keeps its xattrs: unpackers chown each name, which clears a capability.
                if let Some(target) = self.link_targets.get(&index) {
                    (header.kind, header.link, header.size) = (Type::HardLink, target.as_bytes().to_vec(), 0);
                    header.device = (0, 0);
                }
                header
            }
        }
    }
}

/// `Vec::resize` goes byte by byte in an unoptimised build, which would dominate the tests.
fn append_zeros(out: &mut Vec<u8>, count: usize) {
    static ZEROS: [u8; 4096] = [0; 4096];
    out.reserve(count);
    for start in (0..count).step_by(ZEROS.len()) {
        out.extend_from_slice(&ZEROS[..ZEROS.len().min(count - start)]);
    }
}

fn check(change: &Change, dialect: Dialect) -> Result<()> {
    let reason = match (dialect, change) {
        (Dialect::Layer, _) if change.path().name().starts_with(WHITEOUT_PREFIX) => {
            "a layer cannot hold a name that starts with .wh., which marks a deletion"
        }
        (Dialect::Layer, Change::Put { entry, .. })
            if entry.kind == Kind::CharDevice(overply_tree::Device { major: 0, minor: 0 }) =>
        {
            "a layer cannot hold the character device 0/0, which marks a deletion"
        }
        (Dialect::Archive, Change::Delete { .. }) => "a plain archive cannot hold a deletion",
        _ => return Ok(()),
    };
    Err(Error::Entry { path: change.path().clone(), reason: reason.into() })
}

fn describe(path: &TreePath, entry: &Entry) -> Header {
    let meta = &entry.meta;
    let mut header = Header {
        path: path.as_bytes().to_vec(),
        mode: meta.mode & 0o7777,
        uid: meta.uid,
        gid: meta.gid,
        mtime: meta.mtime.seconds,
        size: entry.size(),
        xattrs: exported_xattrs(entry).map(|(name, value)| (name.clone(), value.clone())).collect(),
        ..Header::default()
    };
    match &entry.kind {
        Kind::File(_) => {}
        Kind::Directory => {
            header.kind = Type::Directory;
            header.path.push(b'/');
        }
        Kind::Symlink(target) => (header.kind, header.link) = (Type::Symlink, target.to_vec()),
        Kind::CharDevice(id) => (header.kind, header.device) = (Type::CharDevice, (id.major, id.minor)),
        Kind::BlockDevice(id) => (header.kind, header.device) = (Type::BlockDevice, (id.major, id.minor)),
        Kind::Fifo => header.kind = Type::Fifo,
    }
    header
}

/// What a reader of the tar finds of the entry's metadata.
pub fn exported_meta(entry: &Entry, clamp_mtime: Option<i64>) -> Meta {
    let mtime = Timestamp::from_seconds(entry.meta.mtime.seconds.min(clamp_mtime.unwrap_or(i64::MAX)));
    let xattrs = exported_xattrs(entry).map(|(name, value)| (name.clone(), value.clone())).collect();
    Meta { mtime, xattrs, ..entry.meta }
}

fn exported_xattrs(entry: &Entry) -> impl Iterator<Item = (&Vec<u8>, &Vec<u8>)> {
    entry.meta.xattrs.iter().filter(|(name, _)| {
        // A PAX key ends at the first `=`, so a name with one cannot be written.
        *name == b"security.capability"
            || (name.starts_with(b"user.") && !is_privileged_xattr(name) && !name.contains(&b'='))
    })
}

/// Roughly the bytes of a change's header.
fn weight(change: &Change) -> u64 {
    let xattrs =
        change.entry().into_iter().flat_map(exported_xattrs).map(|(name, value)| name.len() + value.len());
    (tar::BLOCK + change.path().as_bytes().len() + xattrs.sum::<usize>()) as u64
}

/// FNV-1a, with its well-mixed high bits moved down. Blob digests depend on it.
fn hash(path: &TreePath) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    path.as_bytes().iter().fold(0xcbf2_9ce4_8422_2325, step).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}
