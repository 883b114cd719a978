//! Layers as tar streams: [`read()`] turns one into items, and [`write()`] turns changes into one.

mod compress;
mod item;
mod piece;
mod plan;
mod read;
mod read_ahead;
mod write;

pub use item::Item;
pub use piece::{Piece, PieceCache, PieceKey};
pub use read::read;
pub use write::{WriteOptions, Written, diff_id, write};

use crate::Digest;

const WHITEOUT_PREFIX: &[u8] = b".wh.";

/// What names that start with `.wh.` mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// They delete from the layers below.
    #[default]
    Layer,
    /// Nothing special: an archive for ADD, or a whole filesystem.
    Archive,
}

/// A tar before compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plain {
    pub diff_id: Digest,
    pub size: u64,
}

/// Whether an xattr could steer a union filesystem. Like containerd, this covers all of `trusted.`.
fn is_privileged_xattr(name: &[u8]) -> bool {
    name.starts_with(b"trusted.") || name.starts_with(b"user.overlay.")
}
