//! Streams the entries of a layer or of an archive for ADD.

use std::io::Read;

use super::read_ahead::{ReadAhead, check_unpacked_size};
use super::{Dialect, Item};
use crate::{Digest, Error, Result, limits, tar};

/// A tar before compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plain {
    pub diff_id: Digest,
    pub size: u64,
}

/// Calls `visit` with each item of a plain or compressed tar and a reader of its bytes, which it need
/// not use up. A layer is read to its very end, so a [`crate::VerifyingReader`] has passed on success.
pub fn read<E: From<Error>>(
    blob: impl Read + Send,
    dialect: Dialect,
    visit: impl FnMut(Item, &mut dyn Read) -> Result<(), E>,
) -> Result<Plain, E> {
    read_at_most(limits::ENTRIES, blob, dialect, visit)
}

fn read_at_most<E: From<Error>>(
    max_entries: u64,
    blob: impl Read + Send,
    dialect: Dialect,
    mut visit: impl FnMut(Item, &mut dyn Read) -> Result<(), E>,
) -> Result<Plain, E> {
    std::thread::scope(|scope| {
        let mut input = ReadAhead::spawn(scope, blob).map_err(Error::Io)?;
        let (mut entries, mut bytes) = (0, 0u64);
        while let Some(header) = tar::read_header(&mut input)? {
            entries += 1;
            limits::check("the archive", entries, max_entries, "entries")?;
            bytes = bytes.saturating_add(header.size);
            check_unpacked_size(bytes)?;
            let mut content = tar::Content::new(&mut input, &header);
            if let Some(item) = Item::classify(header, dialect)? {
                visit(item, &mut content)?;
            }
            content.finish().map_err(Error::Io)?;
        }
        let hasher = input.finish(dialect).map_err(Error::Io)?;
        Ok(Plain { diff_id: hasher.finish(), size: hasher.size() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_stops_at_the_first_entry_past_the_limit() {
        let mut entry = Vec::new();
        tar::Header { path: b"f".to_vec(), ..tar::Header::default() }.encode(&mut entry).unwrap();
        let entries = entry.repeat(1000);
        let endless = entries.as_slice().chain(std::io::repeat(0));
        let mut visited = 0;
        let outcome = read_at_most(999, endless, Dialect::Layer, |_, _| {
            visited += 1;
            Ok::<_, Error>(())
        });
        assert_eq!(outcome.unwrap_err().to_string(), "the archive is over the limit of 999 entries");
        assert_eq!(visited, 999);
        read_at_most(1000, entries.as_slice(), Dialect::Layer, |_, _| Ok::<_, Error>(())).unwrap();
    }
}
