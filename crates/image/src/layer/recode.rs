//! Compresses a finished tar at any level, on all cores. Unlike the tar writer, it reuses no pieces.

use std::io::{self, Write};
use std::num::NonZero;
use std::thread;

use flate2::Crc;

use super::Plain;
use super::compress::{Compressor, GZIP_HEADER, gzip_trailer};
use crate::{Compression, Descriptor, Hasher};

/// Fixed, so that the blob is the same on any number of cores.
const PIECE_BYTES: usize = 4 << 20;
const MAX_WORKERS: usize = 8;

/// Takes a plain tar.
pub struct Recoder<W> {
    out: W,
    compression: Compression,
    level: Option<u8>,
    /// Compressed once it has a piece for each worker.
    pending: Vec<u8>,
    batch_bytes: usize,
    plain: Hasher,
    crc: Crc,
    packed: Hasher,
}

impl<W: Write> Recoder<W> {
    pub fn new(out: W, compression: Compression, level: Option<u8>) -> io::Result<Self> {
        let batch_bytes =
            PIECE_BYTES * thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS);
        let (plain, crc, packed) = (Hasher::new(), Crc::new(), Hasher::new());
        let mut recoder =
            Self { out, compression, level, pending: Vec::new(), batch_bytes, plain, crc, packed };
        if compression == Compression::Gzip {
            recoder.write_packed(&GZIP_HEADER)?;
        }
        Ok(recoder)
    }

    /// What it was given, and the blob that it wrote.
    pub fn finish(mut self) -> io::Result<(Plain, Descriptor)> {
        self.compress_pending()?;
        if self.compression == Compression::Gzip {
            self.write_packed(&gzip_trailer(&self.crc))?;
        }
        self.out.flush()?;
        let blob = Descriptor::new(self.compression.media_type(), self.packed.finish(), self.packed.size());
        Ok((Plain { diff_id: self.plain.finish(), size: self.plain.size() }, blob))
    }

    fn compress_pending(&mut self) -> io::Result<()> {
        let (compression, level) = (self.compression, self.level);
        let compress = |piece: &[u8]| {
            let Some(mut compressor) = Compressor::at_level(compression, level)? else {
                return Ok(piece.to_vec());
            };
            let mut packed = Vec::new();
            compressor.compress(piece, &mut packed).map(|()| packed)
        };
        let pieces = thread::scope(|scope| {
            let start = |piece| thread::Builder::new().spawn_scoped(scope, move || compress(piece));
            let workers = self.pending.chunks(PIECE_BYTES).map(start).collect::<io::Result<Vec<_>>>()?;
            self.plain.update(&self.pending);
            self.crc.update(&self.pending);
            let stopped = |_| Err(io::Error::other("a compression thread stopped"));
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(stopped))
                .collect::<io::Result<Vec<_>>>()
        })?;
        self.pending.clear();
        pieces.iter().try_for_each(|piece| self.write_packed(piece))
    }

    fn write_packed(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.packed.update(bytes);
        self.out.write_all(bytes)
    }
}

impl<W: Write> Write for Recoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(self.batch_bytes - self.pending.len());
        self.pending.extend_from_slice(&bytes[..count]);
        if self.pending.len() == self.batch_bytes {
            self.compress_pending()?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::Digest;

    #[test]
    fn every_level_of_gzip_gives_one_member() {
        let plain = b"0123456789".repeat(PIECE_BYTES / 4);
        for level in [0, 1, 9] {
            let mut packed = Vec::new();
            let mut recoder = Recoder::new(&mut packed, Compression::Gzip, Some(level)).unwrap();
            recoder.write_all(&plain).unwrap();
            let (tar, blob) = recoder.finish().unwrap();
            assert_eq!((tar.diff_id, blob.digest), (Digest::of(&plain), Digest::of(&packed)));
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == plain && (packed.len() > plain.len()) == (level == 0));
        }
    }
}
