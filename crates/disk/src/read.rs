//! Reading a real directory's entries.

use std::ffi::CString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use overply_sys::xattr;
use overply_tree::{Device, Entry, FileData, Kind, LinkId, Meta, Placement, Timestamp, Xattrs};
use rustix::fs::{AtFlags, FileType, RawDir, Statx, StatxFlags};
use rustix::io::Errno;

/// The names in a freshly opened directory, without `.` and `..`.
pub fn list_directory(directory: BorrowedFd<'_>) -> io::Result<Vec<CString>> {
    let mut buffer = vec![MaybeUninit::uninit(); 32 * 1024];
    let mut reader = RawDir::new(directory, &mut buffer);
    let mut names = Vec::new();
    while let Some(entry) = reader.next() {
        let entry = entry?;
        if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
            names.push(entry.file_name().to_owned());
        }
    }
    Ok(names)
}

/// Whether trees carry the attribute. The rest belong to the host or to OverlayFS.
pub fn is_carried_xattr(name: &[u8]) -> bool {
    name == b"security.capability"
        || is_acl(name)
        || (name.starts_with(b"user.") && !name.starts_with(b"user.overlay."))
}

pub(crate) fn is_acl(name: &[u8]) -> bool {
    matches!(name, b"system.posix_acl_access" | b"system.posix_acl_default")
}

/// One entry of an open directory.
pub struct HostEntry<'a> {
    directory: BorrowedFd<'a>,
    pub name: CString,
    pub stat: Statx,
}

impl<'a> HostEntry<'a> {
    /// `None` if it has vanished.
    pub fn read(directory: BorrowedFd<'a>, name: CString) -> io::Result<Option<Self>> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        match rustix::fs::statx(directory, &name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME) {
            Ok(stat) => Ok(Some(Self { directory, name, stat })),
            Err(Errno::NOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.stat.stx_mode.into())
    }

    pub fn is_whiteout(&self) -> bool {
        self.file_type() == FileType::CharacterDevice
            && (self.stat.stx_rdev_major, self.stat.stx_rdev_minor) == (0, 0)
    }

    pub fn xattr_names(&self) -> io::Result<Vec<Vec<u8>>> {
        Ok(xattr::list(self.directory, &self.name)?)
    }

    pub fn xattr(&self, name: &[u8]) -> io::Result<Vec<u8>> {
        Ok(xattr::get(self.directory, &self.name, name)?)
    }

    /// The values of those `names` that trees carry.
    pub fn carried_xattrs(&self, names: &[Vec<u8>]) -> io::Result<Xattrs> {
        let carried = names.iter().filter(|name| is_carried_xattr(name));
        carried.map(|name| Ok((name.clone(), self.xattr(name)?))).collect()
    }

    /// `None` for a socket, which images cannot hold. `content` is called for a regular file.
    pub fn to_entry(
        &self,
        xattrs: Xattrs,
        placement: impl FnOnce() -> Placement,
    ) -> io::Result<Option<Entry>> {
        let stat = &self.stat;
        let device = Device { major: stat.stx_rdev_major, minor: stat.stx_rdev_minor };
        let kind = match self.file_type() {
            FileType::Directory => Kind::Directory,
            FileType::RegularFile => {
                Kind::File(FileData { size: stat.stx_size, placement: placement(), id: None })
            }
            FileType::Symlink => Kind::Symlink(
                rustix::fs::readlinkat(self.directory, &self.name, Vec::new())?.into_bytes().into(),
            ),
            FileType::CharacterDevice => Kind::CharDevice(device),
            FileType::BlockDevice => Kind::BlockDevice(device),
            FileType::Fifo => Kind::Fifo,
            FileType::Socket | FileType::Unknown => return Ok(None),
        };
        let filesystem = rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor);
        let link =
            (stat.stx_nlink > 1 && kind != Kind::Directory).then(|| LinkId(stat.stx_ino).within(filesystem));
        let mtime = Timestamp { seconds: stat.stx_mtime.tv_sec, nanos: stat.stx_mtime.tv_nsec };
        let mode = u32::from(stat.stx_mode) & 0o7777;
        Ok(Some(Entry {
            meta: Meta { mode, uid: stat.stx_uid, gid: stat.stx_gid, mtime, xattrs },
            kind,
            link,
        }))
    }
}
