//! Reads headers in every form that Go's `archive/tar`, and so Docker, accepts.

use std::io::Read;

use super::*;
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

impl Blocks<'_> {
    /// `None` at a clean end of input.
    fn next_or_end(&mut self) -> Result<Option<[u8; BLOCK]>> {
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

    fn data(&mut self, size: u64) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        while (data.len() as u64) < size {
            data.extend_from_slice(&self.next()?);
        }
        data.truncate(size as usize);
        Ok(data)
    }
}

/// Reads up to the next entry's data. `None` at the end of the archive.
pub(crate) fn read_header(input: &mut dyn Read) -> Result<Option<Header>> {
    let mut blocks = Blocks { input, used: 0 };
    let (mut records, mut long_name, mut long_link) = (Vec::new(), None, None);
    let mut extended = false;
    loop {
        let Some(block) = blocks.next_or_end()?.filter(|block| *block != [0; BLOCK]) else {
            if extended {
                return Err(damaged("it ends after an extended header"));
            }
            return match blocks.next_or_end()? {
                Some(block) if block != [0; BLOCK] => Err(damaged("entries follow a block of zeros")),
                _ => Ok(None),
            };
        };
        if !has_valid_checksum(&block) {
            return Err(damaged("a header has a wrong checksum"));
        }
        let size = number(&block[SIZE], "size")?;
        match block[TYPE] {
            b'x' => records = blocks.data(size)?,
            b'L' => long_name = Some(text(&blocks.data(size)?).to_vec()),
            b'K' => long_link = Some(text(&blocks.data(size)?).to_vec()),
            // Global records and volume labels describe no file.
            b'g' | b'V' => drop(blocks.data(size)?),
            _ => {
                let mut header = decode_block(&block, size)?;
                let map = apply_records(&mut header, &records)?;
                header.path = long_name.unwrap_or(header.path);
                header.link = long_link.unwrap_or(header.link);
                map.apply(&mut header, &block, &mut blocks)?;
                // Before ustar, a trailing slash was the only mark of a directory.
                if block[TYPE] == 0 && header.path.ends_with(b"/") {
                    header.kind = Type::Directory;
                }
                if header.kind != Type::File {
                    (header.size, header.extents) = (0, None);
                }
                return Ok(Some(header));
            }
        }
        extended |= !matches!(block[TYPE], b'g' | b'V');
    }
}

pub(super) fn has_valid_checksum(block: &[u8; BLOCK]) -> bool {
    let unsigned = i64::from(checksum(block));
    // Some old writers summed signed bytes.
    let signed = || unsigned - 256 * block.iter().filter(|&&b| b >= 128).count() as i64;
    number::<i64>(&block[CHECKSUM], "checksum").is_ok_and(|sum| sum == unsigned || sum == signed())
}

fn decode_block(block: &[u8; BLOCK], size: u64) -> Result<Header> {
    let mut path = text(&block[NAME]).to_vec();
    let prefix = text(&block[PREFIX]);
    if block[MAGIC].starts_with(b"ustar\0") && !prefix.is_empty() {
        path = [prefix, b"/", &path].concat();
    }
    let kind = match block[TYPE] {
        0 | b'0' | b'7' | b'S' => Type::File,
        b'1' => Type::HardLink,
        b'2' => Type::Symlink,
        b'3' => Type::CharDevice,
        b'4' => Type::BlockDevice,
        b'5' => Type::Directory,
        b'6' => Type::Fifo,
        other => {
            let (path, other) = (path.escape_ascii(), other.escape_ascii());
            return Err(damaged(format!("\"{path}\" has the unsupported type '{other}'")));
        }
    };
    let device = match kind {
        Type::CharDevice | Type::BlockDevice => {
            (number(&block[MAJOR], "device")?, number(&block[MINOR], "device")?)
        }
        _ => (0, 0),
    };
    Ok(Header {
        kind,
        path,
        link: text(&block[LINK]).to_vec(),
        mode: number::<u32>(&block[MODE], "mode")? & 0o7777,
        uid: number(&block[UID], "uid")?,
        gid: number(&block[GID], "gid")?,
        mtime: number(&block[MTIME], "mtime")?,
        size,
        device,
        ..Header::default()
    })
}

fn apply_records(header: &mut Header, mut records: &[u8]) -> Result<sparse::Map> {
    let mut map = sparse::Map::default();
    while !records.is_empty() {
        let (key, value) = next_record(&mut records).ok_or_else(|| damaged("a PAX record is malformed"))?;
        if let Some(name) = key.strip_prefix(XATTR_RECORD) {
            header.xattrs.push((name.to_vec(), value.to_vec()));
            continue;
        }
        match key {
            _ if value.is_empty() => {}
            b"path" => header.path = value.to_vec(),
            b"linkpath" => header.link = value.to_vec(),
            b"uid" => header.uid = decimal(value, "uid")?,
            b"gid" => header.gid = decimal(value, "gid")?,
            b"size" => header.size = decimal(value, "size")?,
            b"mtime" => (header.mtime, header.mtime_nanos) = time(value)?,
            _ => map.note(key, value)?,
        }
    }
    Ok(map)
}

fn next_record<'a>(records: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let space = records.iter().position(|&b| b == b' ')?;
    let (record, rest) = records.split_at_checked(decimal(&records[..space], "length").ok()?)?;
    let record = record.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = record.iter().position(|&b| b == b'=')?;
    *records = rest;
    Some((&record[..equals], &record[equals + 1..]))
}

fn time(value: &[u8]) -> Result<(i64, u32)> {
    let mut parts = value.splitn(2, |&b| b == b'.');
    let seconds: i64 = decimal(parts.next().unwrap_or_default(), "mtime")?;
    let fraction: Vec<u8> =
        parts.next().unwrap_or_default().iter().chain(b"000000000").take(9).copied().collect();
    Ok(match decimal(&fraction, "mtime")? {
        nanos @ 1.. if value.starts_with(b"-") => (seconds.saturating_sub(1), 1_000_000_000 - nanos),
        nanos => (seconds, nanos),
    })
}

fn text(field: &[u8]) -> &[u8] {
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
