//! Which of a file's bytes take room on a disk.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;

use overply_tree::{CHUNK_BYTES, ContentReader, Entry, Extent, FileData, LinkId, Node, Placement, TreeError};
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

/// The parts of `file` outside its holes, in order. A small file is not worth opening, and counts whole.
pub fn data_ranges(reader: &dyn ContentReader, file: &FileData) -> Vec<Range<u64>> {
    let within = |extent: &Extent| {
        let run =
            FileData { size: extent.length, placement: Placement::Whole(extent.location.clone()), id: None };
        let start = extent.start;
        data_ranges(reader, &run).into_iter().map(move |range| start + range.start..start + range.end)
    };
    let found = match &file.placement {
        _ if file.size <= CHUNK_BYTES as u64 => None,
        Placement::Extents(extents) => Some(extents.iter().flat_map(within).collect()),
        // What fails here fails again, with its name, when it is read.
        _ => reader
            .open_whole(file)
            .ok()
            .flatten()
            .and_then(|(host, start)| seek_data(&host, start, file.size).ok()?),
    };
    found.unwrap_or_else(|| std::iter::once(0..file.size).collect())
}

/// As [`data_ranges`], for the `size` bytes at `start` of `host`.
pub fn seek_data(host: &File, start: u64, size: u64) -> io::Result<Option<Vec<Range<u64>>>> {
    let (mut ranges, mut position, end) = (Vec::new(), start, start + size);
    // A file that has been cut short must not pass for one that ends in a hole.
    if host.metadata()?.len() < end {
        return Ok(None);
    }
    while position < end {
        let data = match seek(host, SeekFrom::Data(position)) {
            Ok(data) if data < end => data,
            Ok(_) | Err(Errno::NXIO) => break,
            Err(errno) => return Err(errno.into()),
        };
        position = seek(host, SeekFrom::Hole(data))?.clamp(data + 1, end);
        ranges.push(data - start..position - start);
    }
    Ok(Some(ranges))
}

/// The size of `file` less its holes.
pub fn data_bytes(reader: &dyn ContentReader, file: &FileData) -> u64 {
    data_ranges(reader, file).iter().map(|range| range.end - range.start).sum()
}

/// Measures the entries of one layer, with a hard link once and holes as nothing.
#[derive(Default)]
pub struct Sizes(HashSet<LinkId>);

impl Sizes {
    pub fn count(&mut self, entry: &Entry, reader: &dyn ContentReader) -> u64 {
        let first_name = entry.file().filter(|_| entry.link.is_none_or(|link| self.0.insert(link)));
        first_name.map_or(0, |file| data_bytes(reader, file))
    }

    /// With all that is beneath it.
    pub fn count_all(&mut self, node: &Node, reader: &dyn ContentReader) -> Result<u64, TreeError> {
        let own = self.count(&node.entry, reader);
        node.contents.children()?.iter().try_fold(own, |sum, child| Ok(sum + self.count_all(child, reader)?))
    }
}
