//! Layers as tar streams: [`read()`] turns one into items, and [`write()`] turns changes into one.

mod compress;
mod deflate;
mod dialect;
mod item;
mod piece;
mod plan;
mod read;
mod read_ahead;
mod recode;
mod write;

pub use compress::ENCODING_VERSION;
pub use dialect::{AUFS_LINKS, Dialect};
pub use item::Item;
pub use piece::{Piece, PieceCache, PieceKey};
pub use plan::exported_meta;
pub use read::{Plain, read};
pub use recode::Recoder;
pub use write::{WriteOptions, Written, diff_id, write};
