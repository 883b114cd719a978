//! Where each part of a file is.

use std::ops::Range;

use overply_tree::{Content, FileData};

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

    fn source_at(&self, offset: u64) -> Source {
        match self.source {
            Source::Own(address) => Source::Own(address + (offset - self.start)),
            other => other,
        }
    }

    fn clipped(&self, range: Range<u64>) -> Option<Self> {
        let (start, end) = (self.start.max(range.start), self.end.min(range.end));
        (start < end).then(|| Self { start, end, source: self.source_at(start) })
    }
}

/// Sorted spans that do not overlap. Holes are left out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spans {
    spans: Vec<Span>,
    bytes: u64,
}

impl Spans {
    pub fn of_lower(file: &FileData) -> Self {
        let mut spans = Self::default();
        let mut add =
            |start, end: u64| spans.set(Span { start, end: end.min(file.size), source: Source::Lower });
        match &file.content {
            Content::Extents(extents) => {
                extents.iter().for_each(|extent| drop(add(extent.start, extent.start + extent.length)));
            }
            _ => drop(add(0, file.size)),
        }
        spans
    }

    pub fn all(&self) -> &[Span] {
        &self.spans
    }

    /// The bytes that are not in a hole.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    fn overlapping(&self, range: &Range<u64>) -> Range<usize> {
        self.spans.partition_point(|span| span.end <= range.start)
            ..self.spans.partition_point(|span| span.start < range.end)
    }

    /// All of `range` in order, holes included.
    pub fn cover(&self, range: Range<u64>) -> impl Iterator<Item = Span> {
        let mut rest = &self.spans[self.overlapping(&range).start..];
        let mut start = range.start;
        std::iter::from_fn(move || {
            let next = match rest.first() {
                Some(span) if span.start <= start => *rest.split_off_first()?,
                ahead => Span { start, end: ahead.map_or(u64::MAX, |span| span.start), source: Source::Hole },
            };
            next.clipped(start..range.end).inspect(|part| start = part.end)
        })
    }

    /// Lays `new` over what was there, and gives the ranges of the data file that fell out of use.
    pub fn set(&mut self, new: Span) -> Vec<Range<u64>> {
        if new.start >= new.end {
            return Vec::new();
        }
        let replaced = self.overlapping(&(new.start..new.end));
        let old = &self.spans[replaced.clone()];
        let covered = || old.iter().filter_map(|span| span.clipped(new.start..new.end));
        let freed = covered().filter_map(|span| span.addresses()).collect();
        let added = (new.source != Source::Hole).then_some(new);
        self.bytes -= covered().map(|span| span.length()).sum::<u64>();
        self.bytes += added.map_or(0, |span| span.length());
        let before = old.first().and_then(|span| span.clipped(0..new.start));
        let after = old.last().and_then(|span| span.clipped(new.end..u64::MAX));
        let position = replaced.start + usize::from(before.is_some());
        if self.spans.capacity() == 0 {
            // Most files never have a second span.
            self.spans.reserve_exact(1);
        }
        self.spans.splice(replaced, [before, added, after].into_iter().flatten());
        self.join_with_previous(position);
        freed
    }

    fn join_with_previous(&mut self, position: usize) {
        if let Some([previous, span]) = self.spans.get_mut(position.saturating_sub(1)..=position)
            && previous.end == span.start
            && previous.source_at(span.start) == span.source
        {
            previous.end = span.end;
            self.spans.remove(position);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: u64, end: u64, source: Source) -> Span {
        Span { start, end, source }
    }

    #[test]
    fn appends_become_one_span() {
        let mut spans = Spans::default();
        spans.set(span(0, 10, Source::Own(100)));
        spans.set(span(10, 30, Source::Own(110)));
        assert_eq!(spans.all(), [span(0, 30, Source::Own(100))]);
    }

    #[test]
    fn a_hole_splits_a_span_and_frees_its_middle() {
        let mut spans = Spans::default();
        spans.set(span(0, 30, Source::Own(100)));
        assert_eq!(spans.set(span(10, 20, Source::Hole)).pop(), Some(110..120));
        assert_eq!(spans.bytes(), 20);
        let expected = [
            span(5, 10, Source::Own(105)),
            span(10, 20, Source::Hole),
            span(20, 30, Source::Own(120)),
            span(30, 35, Source::Hole),
        ];
        assert_eq!(spans.cover(5..35).collect::<Vec<_>>(), expected);
    }
}
