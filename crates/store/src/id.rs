//! The names of the things that a record can hold and a lease can protect.

use overply_disk::{DiskError, OrDiskError};
use overply_image::Digest;
use overply_tree::LayerId;
use serde::{Deserialize, Serialize};

/// Ids fit a file offset and a database integer.
const ID_BITS: u32 = 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display)]
#[display("{}", self.layer())]
pub struct SnapshotId(pub(crate) u64);

impl SnapshotId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().filter(|id| i64::try_from(*id).is_ok()).map(Self)
    }

    pub fn layer(self) -> LayerId {
        LayerId(self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Held {
    /// A snapshot or a kept writable layer, with all beneath it.
    Snapshot(SnapshotId),
    Blob(Digest),
}

pub(crate) fn fresh_id() -> Result<u64, DiskError> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .or_cannot("read", "random bytes")?;
    Ok(id_from(&bytes).max(1))
}

/// The id of something that is named by a hash.
pub(crate) fn id_from(hash: &[u8]) -> u64 {
    u64::from_be_bytes(hash.first_chunk().copied().unwrap_or_default()) >> (64 - ID_BITS)
}
