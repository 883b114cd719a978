//! Recognises a compressed stream by its first bytes and decodes it.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use lzma_rust2::XzReader;

use crate::fill::fill;
use crate::{Compression, Error, limits, tar};

const BUFFER: usize = 128 << 10;

/// The plain form of a gzip, zstd, bzip2 or xz stream, of any number of members. Anything else passes through.
pub fn decompress<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = [0; tar::BLOCK];
    let len = fill(&mut input, &mut start)?;
    let input = BufReader::with_capacity(BUFFER, Cursor::new(start).take(len as u64).chain(input));
    Ok(match (Compression::sniff(&start), &start[..]) {
        // A plain tar starts with a file name, which may look like anything.
        _ if tar::is_header(&start) => Box::new(input),
        (Compression::Gzip, _) => Box::new(Members::new(input, GzDecoder::new, GzDecoder::into_inner)),
        (Compression::Zstd, _) => Box::new(zstd::Decoder::with_buffer(input)?),
        (_, [b'B', b'Z', b'h', b'1'..=b'9', ..]) => {
            Box::new(Members::new(input, BzDecoder::new, BzDecoder::into_inner))
        }
        (_, [0xfd, b'7', b'z', b'X', b'Z', 0, ..]) => {
            let open = |input| XzReader::new_mem_limit(input, false, (limits::XZ_MEMORY_BYTES >> 10) as u32);
            Box::new(Members::new(input, open, XzReader::into_inner))
        }
        _ => Box::new(input),
    })
}

/// Whether a decoder failed only because its input ends early, or goes on with something else. No data
/// that it gave has then been found wrong.
pub(crate) fn is_ragged_end(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof || error.to_string() == "Unknown frame descriptor"
}

/// Decodes one member after another. The libraries' own loops refuse the zeros with which BSD tar pads
/// what it writes to a pipe, and Docker unpacks such an archive.
struct Members<R, D> {
    decoder: Option<D>,
    open: fn(R) -> D,
    close: fn(D) -> R,
    /// From the end of one member until the next has given some data.
    is_between: bool,
}

impl<R, D> Members<R, D> {
    fn new(input: R, open: fn(R) -> D, close: fn(D) -> R) -> Self {
        Self { decoder: Some(open(input)), open, close, is_between: false }
    }
}

impl<R: BufRead, D: Read> Read for Members<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = self.decoder.as_mut().filter(|_| !buffer.is_empty()) {
            match decoder.read(buffer) {
                Ok(0) => self.is_between = true,
                Ok(count) => {
                    self.is_between = false;
                    return Ok(count);
                }
                Err(error) if self.is_between && error.kind() != io::ErrorKind::Interrupted => {
                    let message = format!("after the end of a compressed stream: {error}");
                    return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
                }
                Err(error) => return Err(error),
            }
            if let Some(mut rest) = self.decoder.take().map(self.close)
                && skip_zeros(&mut rest)?
            {
                self.decoder = Some((self.open)(rest));
            }
        }
        Ok(0)
    }
}

/// Returns whether anything follows them.
fn skip_zeros(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let zeros = match input.fill_buf() {
            Ok([]) => return Ok(false),
            Ok([1..=255, ..]) => return Ok(true),
            Ok(bytes) => bytes.iter().take_while(|&&byte| byte == 0).count(),
            // The caller could not try again: the decoder is gone.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
            Err(error) => return Err(error),
        };
        input.consume(zeros);
    }
}

/// Whether `input` holds a tar archive, plain or compressed: ADD's test for what to unpack.
pub fn is_archive(input: impl Read) -> bool {
    let first = decompress(input).map(|mut plain| tar::read_header(&mut plain));
    // An entry that cannot be unpacked still shows an archive, which must then fail and not be copied.
    matches!(first, Ok(Ok(Some(_)) | Err(Error::Entry { .. })))
}
