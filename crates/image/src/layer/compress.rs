//! Compresses one piece, alone, into a gzip member or a zstd frame.

use std::io;

use libdeflater::CompressionLvl;

use super::PieceKey;
use crate::Compression;

/// The lowest level that keeps source code within 5% of `gzip -6`. Level 3 is barely faster.
const GZIP_LEVEL: i32 = 4;
const ZSTD_LEVEL: i32 = 3;

// These key the piece cache. Change one whenever its compressor's output changes, which the test of
// pinned digests shows: otherwise old pieces would give one tar two different blobs.
const GZIP_FLAVOUR: &[u8; 32] = b"overply piece: gzip, revision 1.";
const ZSTD_FLAVOUR: &[u8; 32] = b"overply piece: zstd, revision 1.";

pub(super) enum Compressor {
    Gzip(libdeflater::Compressor),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Compressor {
    pub(super) fn new(compression: Compression) -> io::Result<Option<Self>> {
        Ok(match compression {
            Compression::Uncompressed => None,
            Compression::Gzip => {
                let level = CompressionLvl::new(GZIP_LEVEL).unwrap_or_default();
                Some(Self::Gzip(libdeflater::Compressor::new(level)))
            }
            Compression::Zstd => Some(Self::Zstd(zstd::bulk::Compressor::new(ZSTD_LEVEL)?)),
        })
    }

    pub(super) fn key(&self, plain: &[u8]) -> PieceKey {
        let flavour = match self {
            Self::Gzip(_) => GZIP_FLAVOUR,
            Self::Zstd(_) => ZSTD_FLAVOUR,
        };
        blake3::keyed_hash(flavour, plain).into()
    }

    /// Replaces the contents of `out`.
    pub(super) fn compress(&mut self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let len = match self {
            Self::Gzip(gzip) => {
                // Untouched pages of a fresh allocation cost nothing, and most of the bound stays untouched.
                *out = vec![0; gzip.gzip_compress_bound(plain.len())];
                gzip.gzip_compress(plain, out).map_err(io::Error::other)?
            }
            Self::Zstd(zstd) => {
                out.clear();
                out.reserve(zstd::zstd_safe::compress_bound(plain.len()));
                zstd.compress_to_buffer(plain, out)?
            }
        };
        out.truncate(len);
        Ok(())
    }
}
