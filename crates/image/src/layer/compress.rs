//! Compresses one piece, alone, into DEFLATE blocks or a zstd frame.
//!
//! A gzip blob is one member, because some readers stop after the first in silence. A zstd blob has a frame
//! for each piece: zstd's blocks depend on those before them, and the format requires readers to go on.

use std::io;

use libdeflater::CompressionLvl;

use super::{PieceKey, deflate};
use crate::Compression;

/// Part of the key of every piece, blob and export. Raise it whenever a compressor's output changes, which
/// the test of pinned digests shows: otherwise old pieces would give one tar two different blobs.
/// A shared cache also hands over the blobs of its steps, so raise the builder's key version with it.
pub const ENCODING_VERSION: u32 = 2;

/// The lowest level that keeps source code within 5% of `gzip -6`. Level 3 is barely faster.
const GZIP_LEVEL: i32 = 4;
const ZSTD_LEVEL: i32 = 3;

/// With no name, no time and no operating system.
pub(super) const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// An empty last block, and then the checksum and the length of the whole tar.
pub(super) fn gzip_trailer(crc: &flate2::Crc) -> Vec<u8> {
    [&[3, 0][..], &crc.sum().to_le_bytes(), &crc.amount().to_le_bytes()].concat()
}

pub(super) enum Compressor {
    /// With room for the worst case, which is too large to clear for every piece.
    Gzip(libdeflater::Compressor, Vec<u8>),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Compressor {
    pub(super) fn new(compression: Compression) -> io::Result<Option<Self>> {
        Self::at_level(compression, None)
    }

    /// [`Compressor::key`] holds only for the default level.
    pub(super) fn at_level(compression: Compression, level: Option<u8>) -> io::Result<Option<Self>> {
        Ok(match compression {
            Compression::Uncompressed => None,
            Compression::Gzip => {
                let level = CompressionLvl::new(level.map_or(GZIP_LEVEL, i32::from)).unwrap_or_default();
                Some(Self::Gzip(libdeflater::Compressor::new(level), Vec::new()))
            }
            Compression::Zstd => {
                Some(Self::Zstd(zstd::bulk::Compressor::new(level.map_or(ZSTD_LEVEL, i32::from))?))
            }
        })
    }

    pub(super) fn key(&self, plain: &[u8]) -> PieceKey {
        let name = if matches!(self, Self::Gzip(..)) { "gzip" } else { "zstd" };
        let encoding = blake3::hash(format!("overply piece: {name} {ENCODING_VERSION}").as_bytes());
        blake3::keyed_hash(encoding.as_bytes(), plain).into()
    }

    /// Replaces the contents of `out`.
    pub(super) fn compress(&mut self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        out.clear();
        match self {
            Self::Gzip(gzip, room) => {
                let bound = gzip.deflate_compress_bound(plain.len());
                if room.len() < bound {
                    // Untouched pages of a fresh allocation cost nothing, and most stay untouched.
                    *room = vec![0; bound.next_power_of_two()];
                }
                let len = gzip.deflate_compress(plain, room).map_err(io::Error::other)?;
                out.extend_from_slice(&room[..len]);
                deflate::reopen(out).ok_or_else(|| io::Error::other("libdeflate wrote an invalid stream"))
            }
            Self::Zstd(zstd) => {
                out.reserve(zstd::zstd_safe::compress_bound(plain.len()));
                zstd.compress_to_buffer(plain, out).map(drop)
            }
        }
    }
}
