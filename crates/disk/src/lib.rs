//! Between trees and real directories: reading entries from one, and writing changes into one.
//!
//! Everything works relative to an open directory and follows no symlink, so that neither an
//! image nor a build context can lead outside it.

mod copy;
mod duplicate;
mod error;
mod flush;
mod holes;
mod open;
mod read;
mod write;

pub use copy::{copy_content, shareable_offset, write_sparse_at};
pub use duplicate::duplicate_directory;
pub use error::{DiskError, OrDiskError};
pub use flush::{Flushing, keep_flushing};
pub use holes::{Sizes, data_bytes, data_ranges, seek_data};
pub use open::{open_directory, open_directory_beneath, open_file_beneath};
pub use read::{HostEntry, is_carried_xattr, list_directory};
pub use write::{WriteOptions, write_changes};
