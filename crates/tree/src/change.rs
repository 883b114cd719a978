//! One line of a layer, and the stored form of a list of them.

use crate::codec::{Decoder, Encoder};
use crate::{Entry, TreeError, TreePath};

/// In a list, every parent is present and precedes its contents, a directory's deletions precede
/// its other changes, and no path occurs twice. The root never occurs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Put { path: TreePath, entry: Entry },
    Delete { path: TreePath },
}

impl Change {
    pub fn path(&self) -> &TreePath {
        match self {
            Self::Put { path, .. } | Self::Delete { path } => path,
        }
    }

    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Put { entry, .. } => Some(entry),
            Self::Delete { .. } => None,
        }
    }
}

const MAGIC: &[u8] = b"overply changes 1\n";
const CHANGES_PER_PART: usize = 1024;

/// The stored form, a part at a time: that of a large layer takes hundreds of megabytes.
pub fn encode_changes(changes: &[Change]) -> impl Iterator<Item = Vec<u8>> {
    let mut header = Encoder(MAGIC.to_vec());
    header.number(changes.len() as u64);
    let encode = |part: &[Change]| {
        let mut encoder = Encoder(Vec::new());
        for change in part {
            encoder.bytes(change.path().as_bytes());
            encoder.number(u64::from(change.entry().is_some()));
            if let Some(entry) = change.entry() {
                encoder.entry(entry);
            }
        }
        encoder.0
    };
    std::iter::once(header.0).chain(changes.chunks(CHANGES_PER_PART).map(encode))
}

pub fn decode_changes(bytes: &[u8]) -> Result<Vec<Change>, TreeError> {
    let decode = || {
        let mut decoder = Decoder(bytes.strip_prefix(MAGIC)?);
        let count = decoder.number()?;
        (0..count)
            .map(|_| {
                let path = decoder.path()?;
                Some(match decoder.number()? {
                    0 => Change::Delete { path },
                    _ => Change::Put { path, entry: decoder.entry()? },
                })
            })
            .collect::<Option<Vec<Change>>>()
    };
    decode().ok_or(TreeError::DamagedChanges)
}
