//! One object of the mounted filesystem.

use std::num::NonZeroU64;
use std::sync::Arc;

use overply_tree::{Device, FileData, Kind, LinkId, Meta, Node, Timestamp};
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::ino::Ino;
use crate::listing::Listing;
use crate::spans::Spans;

pub(crate) enum Body {
    Directory(Box<Listing>),
    /// A file whose content is still exactly the lower one.
    LowerFile,
    File {
        size: u64,
        spans: Spans,
    },
    Symlink(Box<[u8]>),
    /// A device, a FIFO or a socket.
    Special(FileType, Device),
}

pub(crate) const NO_DEVICE: Device = Device { major: 0, minor: 0 };

pub(crate) struct Inode {
    /// What it was in the parent's tree.
    pub lower: Option<Arc<Node>>,
    pub body: Body,
    pub meta: Meta,
    pub atime: Timestamp,
    pub ctime: Timestamp,
    /// The number that an earlier layer gave it, or the hard link that it is a name of.
    pub earlier_number: Option<NonZeroU64>,
    pub names: u32,
    /// References that the kernel holds. They keep an unlinked file alive.
    pub lookups: u64,
    /// Whether it belongs to this layer: what OverlayFS would have copied up.
    pub changed: bool,
    /// Whether its last change was the removal of its capabilities.
    pub lost_capabilities: bool,
}

impl Inode {
    pub fn new(body: Body, meta: Meta) -> Self {
        let (atime, ctime) = (meta.mtime, meta.mtime);
        Self {
            lower: None,
            body,
            meta,
            atime,
            ctime,
            earlier_number: None,
            names: 0,
            lookups: 0,
            changed: true,
            lost_capabilities: false,
        }
    }

    pub fn from_lower(node: &Arc<Node>, parent: Ino) -> Self {
        let body = match &node.entry.kind {
            Kind::Directory => Body::Directory(Box::new(Listing::over(node.contents.clone(), parent))),
            Kind::File(_) => Body::LowerFile,
            Kind::Symlink(target) => Body::Symlink(target.clone()),
            Kind::CharDevice(device) => Body::Special(FileType::CharacterDevice, *device),
            Kind::BlockDevice(device) => Body::Special(FileType::BlockDevice, *device),
            Kind::Fifo => Body::Special(FileType::Fifo, NO_DEVICE),
        };
        Self {
            lower: Some(node.clone()),
            names: 1,
            changed: false,
            ..Self::new(body, node.entry.meta.clone())
        }
    }

    pub fn file_type(&self) -> FileType {
        match self.body {
            Body::Directory(_) => FileType::Directory,
            Body::LowerFile | Body::File { .. } => FileType::RegularFile,
            Body::Symlink(_) => FileType::Symlink,
            Body::Special(file_type, _) => file_type,
        }
    }

    pub fn device(&self) -> Device {
        if let Body::Special(_, device) = self.body { device } else { NO_DEVICE }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.body, Body::Directory(_))
    }

    /// A lower directory is needed even without a name: it is what says that its contents have left it.
    pub fn is_unneeded(&self) -> bool {
        self.names == 0 && !(self.is_directory() && self.lower.is_some())
    }

    pub fn lower_file(&self) -> Option<&FileData> {
        self.lower.as_ref()?.entry.file()
    }

    /// The hard link of an earlier layer that this is still one name of.
    pub fn lower_link(&self) -> Option<LinkId> {
        self.lower.as_ref().filter(|_| !self.changed)?.entry.link
    }

    /// Each name of an earlier hard link is an inode here, so the link's number is none of theirs.
    pub fn own_number(&self) -> Option<u64> {
        self.earlier_number
            .filter(|_| self.lower.as_ref().is_some_and(|node| node.entry.link.is_none()))
            .map(u64::from)
    }

    pub fn size(&self) -> u64 {
        match &self.body {
            Body::Directory(_) => 4096,
            Body::LowerFile => self.lower_file().map_or(0, |file| file.size),
            Body::File { size, .. } => *size,
            Body::Symlink(target) => target.len() as u64,
            Body::Special(..) => 0,
        }
    }

    pub fn listing(&self) -> Result<&Listing, Errno> {
        match &self.body {
            Body::Directory(listing) => Ok(listing),
            _ => Err(Errno::NOTDIR),
        }
    }

    pub fn listing_mut(&mut self) -> Result<&mut Listing, Errno> {
        match &mut self.body {
            Body::Directory(listing) => Ok(listing),
            _ => Err(Errno::NOTDIR),
        }
    }

    /// The size and the spans of a regular file, for changing them.
    pub fn content_mut(&mut self) -> Result<(&mut u64, &mut Spans), Errno> {
        if let (Body::LowerFile, Some(file)) = (&self.body, self.lower_file()) {
            self.body = Body::File { size: file.size, spans: Spans::of_lower(file) };
            self.changed = true;
        }
        match &mut self.body {
            Body::File { size, spans } => Ok((size, spans)),
            _ => Err(Errno::INVAL),
        }
    }

    /// Its ranges of the data file.
    pub fn addresses(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let spans = if let Body::File { spans, .. } = &self.body { Some(spans.all()) } else { None };
        spans.into_iter().flatten().filter_map(|span| span.addresses())
    }
}
