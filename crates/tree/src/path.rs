//! Paths inside a root, as bytes.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

pub const MAX_PATH_BYTES: usize = 4095;
pub const MAX_PATH_DEPTH: usize = 1024;

/// A clean path relative to a root: no empty, `.` or `..` component and no leading slash.
/// The root itself is empty. Paths sort by component, so a directory is followed by its contents.
#[derive(Clone, Default, PartialEq, Eq, Hash, derive_more::Debug)]
#[debug("{}", self)]
pub struct TreePath(Arc<[u8]>);

impl TreePath {
    pub fn root() -> Self {
        Self::default()
    }

    /// Cleans `text` lexically. `..` stops at the root, so the result never leaves it.
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        let mut parts: Vec<&[u8]> = Vec::new();
        for part in text.as_ref().split(|&byte| byte == b'/') {
            match part {
                b"" | b"." => {}
                b".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        Self(parts.join(&b'/').into())
    }

    pub(crate) fn from_clean(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The relative path for system calls; `.` for the root.
    pub fn as_path(&self) -> &Path {
        if self.is_root() { Path::new(".") } else { Path::new(OsStr::from_bytes(&self.0)) }
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn components(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/').filter(|part| !part.is_empty())
    }

    /// Appends a name, or another clean relative path.
    pub fn join(&self, name: &[u8]) -> Self {
        match (self.is_root(), name.is_empty()) {
            (_, true) => self.clone(),
            (true, false) => Self(name.into()),
            (false, false) => Self(self.0.iter().chain(b"/").chain(name).copied().collect()),
        }
    }

    /// The last component; empty for the root.
    pub fn name(&self) -> &[u8] {
        self.components().next_back().unwrap_or_default()
    }

    pub fn parent(&self) -> Option<Self> {
        let end = self.0.iter().rposition(|&byte| byte == b'/').unwrap_or(0);
        (!self.is_root()).then(|| Self(self.0[..end].into()))
    }

    /// Whether this is `ancestor` or lies beneath it.
    pub fn starts_with(&self, ancestor: &Self) -> bool {
        self.0.starts_with(&ancestor.0)
            && (ancestor.is_root() || matches!(self.0.get(ancestor.0.len()), None | Some(b'/')))
    }
}

impl Ord for TreePath {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |&byte: &u8| if byte == b'/' { 0 } else { u16::from(byte) + 1 };
        self.0.iter().map(rank).cmp(other.0.iter().map(rank))
    }
}

impl PartialOrd for TreePath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The absolute form, with control characters escaped so that it is safe on a terminal.
impl fmt::Display for TreePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::from("/");
        for character in String::from_utf8_lossy(&self.0).chars() {
            if character.is_control() {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        formatter.pad(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleaning_never_leaves_the_root() {
        assert_eq!(TreePath::new("/../a//./b/../c/").as_bytes(), b"a/c");
        assert!(TreePath::new("..").is_root());
    }

    #[test]
    fn a_directory_sorts_next_to_its_contents() {
        assert!(TreePath::new("a/b") < TreePath::new("a.b"));
        assert!(!TreePath::new("ab").starts_with(&TreePath::new("a")));
    }

    #[test]
    fn display_escapes_control_characters() {
        assert_eq!(TreePath::new("a\x1b[2J\n").to_string(), "/a\\u{1b}[2J\\n");
    }
}
