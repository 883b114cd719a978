//! Reads header blocks and their fields.
//!
//! `tar_core` gives their layout, but its parser refuses some of what Docker accepts, such as times before
//! 1970 and signed checksums, and skips a malformed PAX record in silence.

use std::io::Read;

use super::header::BLOCK;
use crate::fill::fill;
use crate::{Error, Result, limits};

pub(super) fn damaged(reason: impl Into<String>) -> Error {
    Error::Invalid { what: "tar archive", reason: reason.into() }
}

/// The blocks that describe one entry, of which there may be only so many.
pub(super) struct Blocks<'a> {
    input: &'a mut dyn Read,
    used: u64,
}

impl<'a> Blocks<'a> {
    pub(super) fn new(input: &'a mut dyn Read) -> Self {
        Self { input, used: 0 }
    }

    /// `None` at a clean end of input.
    pub(super) fn next_or_end(&mut self) -> Result<Option<[u8; BLOCK]>> {
        self.used += BLOCK as u64;
        limits::check("a tar entry's header", self.used, limits::HEADER_BYTES, "bytes")?;
        let mut block = [0; BLOCK];
        match fill(self.input, &mut block)? {
            0 => Ok(None),
            BLOCK => Ok(Some(block)),
            _ => Err(damaged("it ends inside a header")),
        }
    }

    pub(super) fn next(&mut self) -> Result<[u8; BLOCK]> {
        self.next_or_end()?.ok_or_else(|| damaged("it ends inside a header"))
    }

    pub(super) fn data(&mut self, size: u64) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        while (data.len() as u64) < size {
            data.extend_from_slice(&self.next()?);
        }
        data.truncate(size as usize);
        Ok(data)
    }
}

/// Whether `start` begins with a block that has a header's checksum.
pub(crate) fn is_header(start: &[u8]) -> bool {
    let Some(block) = start.first_chunk() else { return false };
    let field = &tar_core::Header::from_bytes(block).as_ustar().cksum;
    let sum = |bytes: &[u8]| i64::from(bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>());
    let unsigned = sum(block) - sum(field) + sum(b"        ");
    // Some old writers summed signed bytes.
    let signed = || unsigned - 256 * block.iter().filter(|&&b| b >= 128).count() as i64;
    number::<i64>(field, "checksum").is_ok_and(|sum| sum == unsigned || sum == signed())
}

pub(super) fn text(field: &[u8]) -> &[u8] {
    field.split(|&b| b == 0).next().unwrap_or_default()
}

pub(super) fn decimal<T: std::str::FromStr>(digits: &[u8], what: &str) -> Result<T> {
    str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).ok_or_else(|| bad_number(what))
}

/// A field in octal, or in GNU's big-endian two's complement where its top bit is set.
pub(super) fn number<T: TryFrom<i128>>(field: &[u8], what: &str) -> Result<T> {
    let value = match field {
        [first @ 0x80..=0xff, rest @ ..] => {
            let top = i128::from((first << 1).cast_signed() >> 1);
            Some(rest.iter().fold(top, |value, &byte| value << 8 | i128::from(byte)))
        }
        _ => {
            let start = field.iter().position(|&b| b != b' ' && b != 0).unwrap_or(field.len());
            text(&field[start..]).trim_ascii_end().iter().try_fold(0, |value, digit| {
                (b'0'..=b'7').contains(digit).then(|| value << 3 | i128::from(digit - b'0'))
            })
        }
    };
    value.and_then(|value| T::try_from(value).ok()).ok_or_else(|| bad_number(what))
}

fn bad_number(what: &str) -> Error {
    damaged(format!("a header has an invalid {what}"))
}
