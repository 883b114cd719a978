//! Streams the entries of a layer or of an archive for ADD.

use std::io::Read;

use super::read_ahead::{ReadAhead, too_large};
use super::{Dialect, Item, Plain};
use crate::{Error, Result, limits, tar};

/// Calls `visit` with each item of a plain or compressed tar and a reader of its bytes, which it need
/// not use up. `blob` is read to its very end, so a [`crate::VerifyingReader`] has passed on success.
pub fn read<E: From<Error>>(
    blob: impl Read + Send,
    dialect: Dialect,
    mut visit: impl FnMut(Item, &mut dyn Read) -> Result<(), E>,
) -> Result<Plain, E> {
    std::thread::scope(|scope| {
        let mut input = ReadAhead::spawn(scope, blob).map_err(Error::Io)?;
        let (mut entries, mut bytes) = (0, 0u64);
        while let Some(header) = tar::read_header(&mut input)? {
            entries += 1;
            limits::check("the archive", entries, limits::ENTRIES, "entries")?;
            bytes = bytes.saturating_add(header.size);
            if bytes > limits::UNPACKED_BYTES {
                return Err(too_large().into());
            }
            let mut content = tar::Content::new(&mut input, &header);
            if let Some(item) = Item::classify(header, dialect)? {
                visit(item, &mut content)?;
            }
            content.finish().map_err(Error::Io)?;
        }
        let hasher = input.finish().map_err(Error::Io)?;
        Ok(Plain { diff_id: hasher.finish(), size: hasher.size() })
    })
}
