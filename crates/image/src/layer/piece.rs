//! Compressed pieces of a layer, which a later layer can reuse.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// BLAKE3 of a piece's plain bytes, keyed by the compressor and its settings.
pub type PieceKey = [u8; 32];

/// No piece comes near this size.
const MAX_PIECE_BYTES: u32 = 16 << 20;

/// A part of a blob that depends on no other: DEFLATE blocks that end on a byte, or a zstd frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub key: PieceKey,
    pub offset: u64,
    pub len: u32,
    /// CRC-32 of the compressed bytes, so that a damaged blob cannot spread into new ones.
    pub checksum: u32,
}

impl Piece {
    /// The piece's bytes, if `blob` still holds them unharmed.
    pub fn read_from(&self, blob: &File) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.len.min(MAX_PIECE_BYTES) as usize];
        blob.read_exact_at(&mut bytes, self.offset).ok()?;
        (libdeflater::crc32(&bytes) == self.checksum).then_some(bytes)
    }
}

/// The pieces of earlier blobs. Called from several threads, about once per megabyte.
pub trait PieceCache: Sync {
    /// The compressed bytes that were reported under `key`; see [`Piece::read_from`].
    fn get(&self, key: &PieceKey) -> Option<Vec<u8>>;

    /// Told of each piece once it is in the output, so that even a write that is stopped leaves some.
    fn note(&self, _written: Piece) {}
}
