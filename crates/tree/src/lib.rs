//! A filesystem as a value: paths, metadata and where the bytes live. No I/O of its own.
//!
//! A [`Tree`] is persistent: a clone is free, and an edit copies only the directories above it.
//! A layer is the [`diff`] of two trees, as a list of [`Change`]s.

mod change;
mod codec;
mod content;
mod content_id;
mod diff;
mod directory;
mod effect;
mod entry;
mod error;
mod fold;
mod index;
mod origins;
mod path;
mod placement;
mod squash;
mod trace;
mod tree;
mod waypoints;

pub use change::{Change, decode_changes, encode_changes};
pub use content::{CHUNK_BYTES, ContentReader, FileData, OpenContent};
pub use content_id::{ContentHasher, ContentId};
pub use diff::diff;
pub use directory::{Directory, DirectoryLoader, Node, Totals};
pub use effect::{Cause, Costs, Effect, settle_effects};
pub use entry::{Device, Entry, Kind, LinkId, Meta, Timestamp, Xattrs};
pub use error::TreeError;
pub use fold::{FOLD_THRESHOLD_BYTES, Folder};
pub use index::{IndexBytes, IndexSource, read_index, write_index};
pub use origins::{KnownFile, Origins};
pub use path::{MAX_PATH_BYTES, MAX_PATH_DEPTH, TreePath};
pub use placement::{Extent, LayerId, Location, Placement, Stamp};
pub use squash::squash;
pub use trace::{LinkNames, Looks, Observations};
pub use tree::Tree;
pub use waypoints::waypoints;
