//! The tar format itself: ustar, PAX and GNU headers as bytes. What entries mean is up to `layer`.

mod decode;
mod encode;
mod sparse;

pub(crate) use decode::read_header;
pub(crate) use sparse::{Content, Extent};

use std::ops::Range;

pub(crate) const BLOCK: usize = 512;
/// Two blocks of zeros end an archive.
pub(crate) const END: [u8; 2 * BLOCK] = [0; 2 * BLOCK];

const NAME: Range<usize> = 0..100;
const MODE: Range<usize> = 100..108;
const UID: Range<usize> = 108..116;
const GID: Range<usize> = 116..124;
const SIZE: Range<usize> = 124..136;
const MTIME: Range<usize> = 136..148;
const CHECKSUM: Range<usize> = 148..156;
const TYPE: usize = 156;
const LINK: Range<usize> = 157..257;
const MAGIC: Range<usize> = 257..265;
const MAJOR: Range<usize> = 329..337;
const MINOR: Range<usize> = 337..345;
const PREFIX: Range<usize> = 345..500;

const USTAR: &[u8; 8] = b"ustar\x0000";
const XATTR_RECORD: &[u8] = b"SCHILY.xattr.";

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
    pub extents: Option<Vec<Extent>>,
}

/// The zeros that fill the last block of `size` bytes.
pub(crate) fn padding(size: u64) -> &'static [u8] {
    &END[..(size.wrapping_neg() % BLOCK as u64) as usize]
}

/// The sum of the bytes, with spaces in place of the checksum's own field.
fn checksum(block: &[u8; BLOCK]) -> u32 {
    // Sixteen bytes at a time, in eight 16-bit lanes, which 64 bytes each cannot overflow.
    const LOW_BYTES: u128 = u128::MAX / 0x101;
    let (mut block, mut lanes) = (*block, 0);
    block[CHECKSUM].copy_from_slice(b"        ");
    for &word in block.as_chunks().0 {
        let word = u128::from_le_bytes(word);
        lanes += (word & LOW_BYTES) + (word >> 8 & LOW_BYTES);
    }
    (0..8).map(|lane| u32::from((lanes >> (16 * lane)) as u16)).sum()
}

/// Whether `start` begins with a block that has a header's checksum.
pub(crate) fn is_header(start: &[u8]) -> bool {
    start.first_chunk().is_some_and(decode::has_valid_checksum)
}
