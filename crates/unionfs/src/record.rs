//! The steps that every change is made of, and their form in the journal. Part of the store format.

use overply_tree::{Device, Meta, Timestamp};
use rustix::fs::FileType;

use crate::ino::Ino;
use crate::span::{Source, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Record<'a> {
    /// The lower names in `directory` get the inode numbers from `first` on.
    Number {
        directory: Ino,
        first: Ino,
    },
    Create {
        ino: Ino,
        file_type: FileType,
        device: Device,
        target: &'a [u8],
    },
    Meta {
        ino: Ino,
        mode: u32,
        uid: u32,
        gid: u32,
        mtime: Timestamp,
        ctime: Timestamp,
    },
    Xattr {
        ino: Ino,
        name: &'a [u8],
        value: Option<&'a [u8]>,
    },
    Resize {
        ino: Ino,
        size: u64,
    },
    Map {
        ino: Ino,
        span: Span,
    },
    Bind {
        directory: Ino,
        name: &'a [u8],
        ino: Ino,
    },
    Unbind {
        directory: Ino,
        name: &'a [u8],
    },
}

const NUMBER: u8 = 0;
const CREATE: u8 = 1;
/// Only in journals of the first release.
const META_WITHOUT_CTIME: u8 = 2;
const SET_XATTR: u8 = 3;
const REMOVE_XATTR: u8 = 4;
const RESIZE: u8 = 5;
const MAP_OWN: u8 = 6;
const MAP_HOLE: u8 = 7;
const MAP_LOWER: u8 = 8;
const BIND: u8 = 9;
const UNBIND: u8 = 10;
const META: u8 = 11;

impl<'a> Record<'a> {
    pub fn meta(ino: Ino, meta: &Meta, ctime: Timestamp) -> Self {
        Self::Meta { ino, mode: meta.mode, uid: meta.uid, gid: meta.gid, mtime: meta.mtime, ctime }
    }

    /// A tag, then numbers as eight little-endian bytes, then strings, each after its length.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut put = |tag: u8, numbers: &[u64], strings: &[&[u8]]| {
            out.push(tag);
            numbers.iter().for_each(|number| out.extend(number.to_le_bytes()));
            for string in strings {
                out.extend((string.len() as u64).to_le_bytes());
                out.extend_from_slice(string);
            }
        };
        match *self {
            Self::Number { directory, first } => put(NUMBER, &[directory, first], &[]),
            Self::Create { ino, file_type, device: Device { major, minor }, target } => {
                put(CREATE, &[ino, file_type.as_raw_mode().into(), major.into(), minor.into()], &[target]);
            }
            Self::Meta { ino, mode, uid, gid, mtime, ctime } => {
                let [mtime, ctime] =
                    [mtime, ctime].map(|time| [time.seconds.cast_unsigned(), time.nanos.into()]);
                put(
                    META,
                    &[ino, mode.into(), uid.into(), gid.into(), mtime[0], mtime[1], ctime[0], ctime[1]],
                    &[],
                );
            }
            Self::Xattr { ino, name, value: Some(value) } => put(SET_XATTR, &[ino], &[name, value]),
            Self::Xattr { ino, name, value: None } => put(REMOVE_XATTR, &[ino], &[name]),
            Self::Resize { ino, size } => put(RESIZE, &[ino, size], &[]),
            Self::Map { ino, span: Span { start, end, source } } => match source {
                Source::Own(address) => put(MAP_OWN, &[ino, start, end, address], &[]),
                Source::Hole => put(MAP_HOLE, &[ino, start, end], &[]),
                Source::Lower => put(MAP_LOWER, &[ino, start, end], &[]),
            },
            Self::Bind { directory, name, ino } => put(BIND, &[directory, ino], &[name]),
            Self::Unbind { directory, name } => put(UNBIND, &[directory], &[name]),
        }
    }

    /// Takes one record from the front of `input`; `None` if that is damaged.
    pub fn decode(input: &mut &'a [u8]) -> Option<Self> {
        let tag = *input.split_off_first()?;
        let ino = number(input)?;
        Some(match tag {
            NUMBER => Self::Number { directory: ino, first: number(input)? },
            CREATE => Self::Create {
                ino,
                file_type: FileType::from_raw_mode(small(input)?),
                device: Device { major: small(input)?, minor: small(input)? },
                target: string(input)?,
            },
            META | META_WITHOUT_CTIME => {
                let (mode, uid, gid, mtime) = (small(input)?, small(input)?, small(input)?, time(input)?);
                Self::Meta {
                    ino,
                    mode,
                    uid,
                    gid,
                    mtime,
                    ctime: if tag == META { time(input)? } else { mtime },
                }
            }
            SET_XATTR => Self::Xattr { ino, name: string(input)?, value: Some(string(input)?) },
            REMOVE_XATTR => Self::Xattr { ino, name: string(input)?, value: None },
            RESIZE => Self::Resize { ino, size: number(input)? },
            MAP_OWN | MAP_HOLE | MAP_LOWER => {
                let (start, end) = (number(input)?, number(input)?);
                let source = match tag {
                    MAP_OWN => Source::Own(number(input)?),
                    MAP_HOLE => Source::Hole,
                    _ => Source::Lower,
                };
                Self::Map { ino, span: Span { start, end, source } }
            }
            BIND => Self::Bind { directory: ino, ino: number(input)?, name: string(input)? },
            UNBIND => Self::Unbind { directory: ino, name: string(input)? },
            _ => return None,
        })
    }
}

fn number(input: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?))
}

fn small(input: &mut &[u8]) -> Option<u32> {
    number(input)?.try_into().ok()
}

fn time(input: &mut &[u8]) -> Option<Timestamp> {
    Some(Timestamp { seconds: number(input)?.cast_signed(), nanos: small(input)? })
}

fn string<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(number(input)?).ok()?;
    input.split_off(..length)
}
