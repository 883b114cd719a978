//! Recognises a compressed stream by its first bytes and decodes it.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use crate::{Compression, limits, tar};

const BUFFER: usize = 128 << 10;

/// Reads until `buffer` is full or the input ends, and returns the count.
pub(crate) fn fill(input: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match input.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// The plain form of a gzip, zstd, bzip2 or xz stream, of any number of members. Anything else passes through.
pub fn decompress<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = [0; tar::BLOCK];
    let len = fill(&mut input, &mut start)?;
    let input = BufReader::with_capacity(BUFFER, Cursor::new(start).take(len as u64).chain(input));
    Ok(match (Compression::sniff(&start), &start[..]) {
        // A plain tar starts with a file name, which may look like anything.
        _ if tar::is_header(&start) => Box::new(input),
        (Compression::Gzip, _) => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        (Compression::Zstd, _) => Box::new(zstd::Decoder::with_buffer(input)?),
        (_, [b'B', b'Z', b'h', b'1'..=b'9', ..]) => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        (_, [0xfd, b'7', b'z', b'X', b'Z', 0, ..]) => xz(input),
        _ => Box::new(input),
    })
}

fn xz<'a>(input: impl BufRead + 'a) -> Box<dyn Read + 'a> {
    Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, (limits::XZ_MEMORY_BYTES >> 10) as u32))
}

/// Whether `input` holds a tar archive, plain or compressed: ADD's test for what to unpack.
pub fn is_archive(input: impl Read) -> bool {
    decompress(input).is_ok_and(|mut plain| matches!(tar::read_header(&mut plain), Ok(Some(_))))
}
