//! What a tar says about one entry.

use tar_core::SparseEntry;

pub(crate) const BLOCK: usize = tar_core::HEADER_SIZE;
/// Two blocks of zeros end an archive.
pub(crate) const END: [u8; 2 * BLOCK] = [0; 2 * BLOCK];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Type {
    #[default]
    File = b'0',
    HardLink = b'1',
    Symlink = b'2',
    CharDevice = b'3',
    BlockDevice = b'4',
    Directory = b'5',
    Fifo = b'6',
    /// Global PAX records, which describe no file and which Docker does not apply.
    Global = b'g',
}

/// An entry's header with its extensions applied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub kind: Type,
    pub path: Vec<u8>,
    pub link: Vec<u8>,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub mtime: i64,
    /// Read, but never written.
    pub mtime_nanos: u32,
    /// The file's length, holes included.
    pub size: u64,
    pub device: (u32, u32),
    pub xattrs: Vec<(Vec<u8>, Vec<u8>)>,
    /// The parts that the archive holds, if the file is sparse. Read, but never written.
    pub extents: Option<Vec<SparseEntry>>,
}

/// The zeros that fill the last block of `size` bytes.
pub(crate) fn padding(size: u64) -> &'static [u8] {
    &END[..(size.wrapping_neg() % BLOCK as u64) as usize]
}
