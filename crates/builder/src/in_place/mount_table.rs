//! What is mounted in this process's view.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use overply_disk::OrDiskError;

use crate::{BuildError, Result};

const MOUNTINFO: &str = "/proc/self/mountinfo";

pub(super) struct MountEntry {
    pub point: PathBuf,
    /// The directory of the filesystem that shows there.
    pub root: PathBuf,
    pub filesystem: String,
}

pub(super) fn read() -> Result<Vec<MountEntry>> {
    Ok(parse(&std::fs::read(MOUNTINFO).or_cannot("read", MOUNTINFO)?))
}

/// Comes before a directory is scanned or removed, so that neither can reach a volume.
pub(super) fn refuse_mounts_in(directory: &Path) -> Result<()> {
    read()?.iter().find(|mount| mount.point.starts_with(directory)).map_or(Ok(()), |mount| {
        Err(BuildError::Refused(format!("a step has left something mounted on {}", mount.point.display())))
    })
}

pub(super) fn parse(text: &[u8]) -> Vec<MountEntry> {
    let entry = |line: &[u8]| {
        let mut fields = line.split(|byte| *byte == b' ');
        let (root, point) = (unescape(fields.nth(3)?), unescape(fields.next()?));
        let filesystem = fields.skip_while(|field| *field != b"-").nth(1)?;
        Some(MountEntry { point, root, filesystem: String::from_utf8_lossy(filesystem).into() })
    };
    text.split(|byte| *byte == b'\n').filter_map(entry).collect()
}

/// Blanks and backslashes stand as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |value, digit| value << 3 | (digit & 7)));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}
