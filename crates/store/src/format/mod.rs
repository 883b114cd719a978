//! How a layer lies on disk: writing one from a list of changes, and reading a writable one back as a
//! tree. Nothing here mounts.

mod differ;
mod pack;
mod upper;

use std::os::fd::AsFd;

use overply_disk::{Sizes, WriteOptions};
use overply_tree::{Change, ContentId, ContentReader, Effect, Tree};

pub(crate) use self::pack::write_pack;
pub(crate) use self::upper::{Upper, XattrPrefix, has_sockets};
use crate::data::PendingSnapshot;
use crate::{Format, Result};

/// Roughly what an inode and the unused end of a block take.
pub(crate) const BYTES_PER_ENTRY: u64 = 2560;

/// Sets up a new, empty writable layer.
pub(crate) fn prepare(format: Format, upper: &Upper) -> Result<()> {
    match format {
        Format::Plain | Format::Redirect => upper.inherit_root(),
        Format::Packed => Ok(()),
    }
}

/// The filesystem as it stands, and what was done to it.
pub(crate) fn read(format: Format, upper: &Upper) -> Result<(Tree, Vec<Effect>)> {
    match format {
        Format::Plain | Format::Redirect => differ::read_upper(upper),
        Format::Packed => Ok(upper.journaled()?.read().map(|outcome| (outcome.tree, outcome.effects))?),
    }
}

/// Drops what only a writable layer needs.
pub(crate) fn seal(format: Format, upper: &Upper) -> Result<()> {
    match format {
        Format::Plain | Format::Redirect => Ok(()),
        Format::Packed => {
            if upper.pending.files().join(overply_unionfs::SOCKETS_FILE).exists() {
                upper.mark_sockets()?;
            }
            Ok(upper.journaled()?.discard_journal()?)
        }
    }
}

/// Roughly the disk that [`write_plain`] takes.
pub(crate) fn plain_bytes(changes: &[Change], reader: &dyn ContentReader) -> u64 {
    let mut sizes = Sizes::default();
    let data: u64 = changes.iter().filter_map(Change::entry).map(|entry| sizes.count(entry, reader)).sum();
    data + changes.len() as u64 * BYTES_PER_ENTRY
}

pub(crate) fn write_plain(
    pending: &PendingSnapshot,
    changes: &[Change],
    reader: &dyn ContentReader,
    hash_all: bool,
) -> Result<Vec<Option<ContentId>>> {
    let root = overply_disk::open_directory(&pending.files())?;
    let options = WriteOptions { keep_owners: true, hash_all, ..WriteOptions::default() };
    Ok(overply_disk::write_changes(root.as_fd(), changes, reader, options)?)
}
