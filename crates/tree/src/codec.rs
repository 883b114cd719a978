//! The binary form of entries: LEB128 numbers and length-prefixed bytes. Part of the store format.

use crate::{
    ContentId, Device, Entry, Extent, FileData, Kind, LayerId, LinkId, Location, Meta, Placement, Timestamp,
    TreePath,
};

const DIRECTORY: u64 = 0;
const FILE: u64 = 1;
const SYMLINK: u64 = 2;
const CHAR_DEVICE: u64 = 3;
const BLOCK_DEVICE: u64 = 4;
const FIFO: u64 = 5;

const WHOLE: u64 = 0;
const EXTENTS: u64 = 1;
const HOST: u64 = 2;

pub(crate) struct Encoder(pub Vec<u8>);

impl Encoder {
    pub fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    pub fn entry(&mut self, entry: &Entry) {
        self.meta(&entry.meta);
        self.number(u64::from(entry.link.is_some()));
        if let Some(link) = entry.link {
            self.number(link.0);
        }
        match &entry.kind {
            Kind::Directory => self.number(DIRECTORY),
            Kind::File(file) => self.file(file),
            Kind::Symlink(target) => {
                self.number(SYMLINK);
                self.bytes(target);
            }
            Kind::CharDevice(device) => self.device(CHAR_DEVICE, *device),
            Kind::BlockDevice(device) => self.device(BLOCK_DEVICE, *device),
            Kind::Fifo => self.number(FIFO),
        }
    }

    fn meta(&mut self, meta: &Meta) {
        for value in [meta.mode, meta.uid, meta.gid, meta.mtime.nanos] {
            self.number(value.into());
        }
        self.number(meta.mtime.seconds.cast_unsigned());
        self.number(meta.xattrs.len() as u64);
        for (name, value) in &meta.xattrs {
            self.bytes(name);
            self.bytes(value);
        }
    }

    fn device(&mut self, tag: u64, device: Device) {
        for value in [tag, device.major.into(), device.minor.into()] {
            self.number(value);
        }
    }

    fn file(&mut self, file: &FileData) {
        self.number(FILE);
        self.number(file.size);
        self.bytes(file.id.as_ref().map_or(&[], |id| &id.0));
        match &file.placement {
            Placement::Whole(location) => {
                self.number(WHOLE);
                self.location(location);
            }
            Placement::Extents(extents) => {
                self.number(EXTENTS);
                self.number(extents.len() as u64);
                for extent in extents.iter() {
                    self.number(extent.start);
                    self.number(extent.length);
                    self.location(&extent.location);
                }
            }
            Placement::Host { path, stamp } => {
                self.number(HOST);
                self.bytes(path.as_bytes());
                self.bytes(stamp);
            }
        }
    }

    fn location(&mut self, location: &Location) {
        self.number(location.layer.0);
        self.bytes(location.path.as_bytes());
        self.number(location.offset);
    }
}

/// Every method gives `None` for damaged input.
pub(crate) struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn small_number(&mut self) -> Option<u32> {
        self.number()?.try_into().ok()
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..length)
    }

    pub fn path(&mut self) -> Option<TreePath> {
        self.bytes().map(TreePath::from_clean)
    }

    pub fn entry(&mut self) -> Option<Entry> {
        let meta = self.meta()?;
        let link = if self.number()? == 0 { None } else { Some(LinkId(self.number()?)) };
        let kind = match self.number()? {
            DIRECTORY => Kind::Directory,
            FILE => Kind::File(self.file()?),
            SYMLINK => Kind::Symlink(self.bytes()?.into()),
            CHAR_DEVICE => Kind::CharDevice(self.device()?),
            BLOCK_DEVICE => Kind::BlockDevice(self.device()?),
            FIFO => Kind::Fifo,
            _ => return None,
        };
        Some(Entry { meta, kind, link })
    }

    fn meta(&mut self) -> Option<Meta> {
        let (mode, uid, gid) = (self.small_number()?, self.small_number()?, self.small_number()?);
        let mtime = Timestamp { nanos: self.small_number()?, seconds: self.number()?.cast_signed() };
        let mut meta = Meta { mode, uid, gid, mtime, ..Meta::default() };
        for _ in 0..self.number()? {
            meta.xattrs.insert(self.bytes()?.to_vec(), self.bytes()?.to_vec());
        }
        Some(meta)
    }

    fn device(&mut self) -> Option<Device> {
        Some(Device { major: self.small_number()?, minor: self.small_number()? })
    }

    fn file(&mut self) -> Option<FileData> {
        let size = self.number()?;
        let id = self.bytes()?.try_into().ok().map(ContentId);
        let placement = match self.number()? {
            WHOLE => Placement::Whole(self.location()?),
            EXTENTS => Placement::Extents((0..self.number()?).map(|_| self.extent()).collect::<Option<_>>()?),
            HOST => Placement::Host { path: self.path()?, stamp: self.bytes()?.try_into().ok()? },
            _ => return None,
        };
        Some(FileData { size, placement, id })
    }

    fn extent(&mut self) -> Option<Extent> {
        Some(Extent { start: self.number()?, length: self.number()?, location: self.location()? })
    }

    fn location(&mut self) -> Option<Location> {
        Some(Location { layer: LayerId(self.number()?), path: self.path()?, offset: self.number()? })
    }
}
