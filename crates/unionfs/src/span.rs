//! A range of a file, and where its bytes are.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// The same offset of the file as the parent's tree has it.
    Lower,
    /// This address of the layer's data file.
    Own(u64),
    Hole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u64,
    pub end: u64,
    pub source: Source,
}

impl Span {
    pub fn length(&self) -> u64 {
        self.end - self.start
    }

    /// Its place in the data file.
    pub fn addresses(&self) -> Option<Range<u64>> {
        let Source::Own(address) = self.source else { return None };
        Some(address..address + self.length())
    }

    /// Its place in a buffer that holds the file from `offset` on.
    pub fn in_buffer(&self, offset: u64) -> Range<usize> {
        (self.start - offset) as usize..(self.end - offset) as usize
    }

    pub fn source_at(&self, offset: u64) -> Source {
        match self.source {
            Source::Own(address) => Source::Own(address + (offset - self.start)),
            other => other,
        }
    }

    pub fn clipped(&self, range: Range<u64>) -> Option<Self> {
        let (start, end) = (self.start.max(range.start), self.end.min(range.end));
        (start < end).then(|| Self { start, end, source: self.source_at(start) })
    }
}
