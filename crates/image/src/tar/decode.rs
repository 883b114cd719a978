//! Reads headers in every form that Go's `archive/tar`, and so Docker, accepts.

use std::io::Read;

use overply_tree::TreePath;
use tar_core::{PAX_SCHILY_XATTR, USTAR_MAGIC};

use super::block::{Blocks, damaged, decimal, is_header, number, text};
use super::header::{BLOCK, Header, Type};
use super::sparse;
use crate::{Error, Result};

/// Reads up to the next entry's data. `None` at the end of the archive.
pub(crate) fn read_header(input: &mut dyn Read) -> Result<Option<Header>> {
    let mut blocks = Blocks::new(input);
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
        if !is_header(&block) {
            return Err(damaged("a header has a wrong checksum"));
        }
        let block = tar_core::Header::from_bytes(&block);
        let fields = block.as_ustar();
        let [flag] = fields.typeflag;
        // The size of an entry that has no data means nothing, and may be negative.
        let size = if (b'1'..=b'6').contains(&flag) { 0 } else { number(&fields.size, "size")? };
        match flag {
            b'x' => records = blocks.data(size)?,
            b'L' => long_name = Some(text(&blocks.data(size)?).to_vec()),
            b'K' => long_link = Some(text(&blocks.data(size)?).to_vec()),
            b'g' => {
                return blocks.data(size).map(|_| Some(Header { kind: Type::Global, ..Header::default() }));
            }
            // A volume's label.
            b'V' => drop(blocks.data(size)?),
            _ => {
                let mut header = decode_fields(block, size)?;
                let map = apply_records(&mut header, &records)?;
                header.path = long_name.filter(|name| !name.is_empty()).unwrap_or(header.path);
                header.link = long_link.filter(|link| !link.is_empty()).unwrap_or(header.link);
                map.apply(&mut header, block, &mut blocks)?;
                // Before ustar, a trailing slash was the only mark of a directory.
                if flag == 0 && header.path.ends_with(b"/") {
                    header.kind = Type::Directory;
                }
                if header.kind != Type::File {
                    (header.size, header.extents) = (0, None);
                }
                return Ok(Some(header));
            }
        }
        extended |= flag != b'V';
    }
}

/// What goes before the name, wherever the header's format keeps that.
fn prefix(block: &tar_core::Header) -> &[u8] {
    let (fields, gnu) = (block.as_ustar(), block.as_gnu());
    let is_no_time = |field: &[u8]| field[0] != 0 && number::<i64>(field, "time").is_err();
    match text(&fields.prefix) {
        // star keeps two times in the end of the field.
        _ if fields.magic == *USTAR_MAGIC && fields.pad.ends_with(b"tar\0") => text(&fields.prefix[..131]),
        prefix if fields.magic == *USTAR_MAGIC => prefix,
        // Go before 1.8, and so Docker of that time, wrote a prefix over GNU's times.
        prefix
            if block.is_gnu() && prefix.is_ascii() && (is_no_time(&gnu.atime) || is_no_time(&gnu.ctime)) =>
        {
            prefix
        }
        _ => b"",
    }
}

/// An owner as `chown` takes it: the low 32 bits, so that macOS's -2 is 4294967294.
fn id(number: i64) -> u32 {
    number as u32
}

fn decode_fields(block: &tar_core::Header, size: u64) -> Result<Header> {
    let fields = block.as_ustar();
    let path = match prefix(block) {
        b"" => text(&fields.name).to_vec(),
        prefix => [prefix, b"/", text(&fields.name)].concat(),
    };
    let kind = match fields.typeflag[0] {
        0 | b'0' | b'7' | b'S' => Type::File,
        b'1' => Type::HardLink,
        b'2' => Type::Symlink,
        b'3' => Type::CharDevice,
        b'4' => Type::BlockDevice,
        b'5' => Type::Directory,
        b'6' => Type::Fifo,
        other => {
            let reason = format!("the tar entry has the unsupported type '{}'", other.escape_ascii());
            return Err(Error::Entry { path: TreePath::new(path), reason });
        }
    };
    let device = match kind {
        Type::CharDevice | Type::BlockDevice => {
            (number(&fields.dev_major, "device")?, number(&fields.dev_minor, "device")?)
        }
        _ => (0, 0),
    };
    Ok(Header {
        kind,
        path,
        link: text(&fields.linkname).to_vec(),
        mode: number::<i64>(&fields.mode, "mode")? as u32 & 0o7777,
        uid: id(number(&fields.uid, "uid")?),
        gid: id(number(&fields.gid, "gid")?),
        mtime: number(&fields.mtime, "mtime")?,
        size,
        device,
        ..Header::default()
    })
}

fn apply_records(header: &mut Header, mut records: &[u8]) -> Result<sparse::Map> {
    let mut map = sparse::Map::default();
    while !records.is_empty() {
        let (key, value) = next_record(&mut records).ok_or_else(|| damaged("a PAX record is malformed"))?;
        if let Some(name) = key.strip_prefix(PAX_SCHILY_XATTR.as_bytes()) {
            header.xattrs.push((name.to_vec(), value.to_vec()));
            continue;
        }
        match key {
            _ if value.is_empty() => {}
            b"path" => header.path = value.to_vec(),
            b"linkpath" => header.link = value.to_vec(),
            b"uid" => header.uid = id(decimal(value, "uid")?),
            b"gid" => header.gid = id(decimal(value, "gid")?),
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
