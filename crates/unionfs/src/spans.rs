//! Where each part of a file is.

use std::ops::Range;

use overply_tree::{FileData, Placement};

use crate::span::{Source, Span};
use crate::span_list::SpanList;

/// The parts of a file of an earlier layer that end after `offset`, without its holes.
pub(crate) fn lower_spans(file: &FileData, offset: u64) -> impl Iterator<Item = Span> {
    let (whole, extents) = match &file.placement {
        Placement::Extents(all) => {
            (None, &all[all.partition_point(|extent| extent.start + extent.length <= offset)..])
        }
        _ => (Some(0..file.size), &[][..]),
    };
    let ranges =
        whole.into_iter().chain(extents.iter().map(|extent| extent.start..extent.start + extent.length));
    ranges.filter_map(move |Range { start, end }| {
        Span { start, end, source: Source::Lower }.clipped(offset..file.size)
    })
}

/// All of `range` in order, from `spans` that end after its start and the holes between them.
pub(crate) fn cover(spans: impl Iterator<Item = Span>, range: Range<u64>) -> impl Iterator<Item = Span> {
    let (mut spans, mut start) = (spans.peekable(), range.start);
    std::iter::from_fn(move || {
        let next = spans.next_if(|span| span.start <= start).unwrap_or_else(|| Span {
            start,
            end: spans.peek().map_or(u64::MAX, |span| span.start),
            source: Source::Hole,
        });
        next.clipped(start..range.end).inspect(|part| start = part.end)
    })
}

/// The content of a changed file. Holes are left out.
#[derive(Default)]
pub(crate) struct Spans {
    list: SpanList,
    bytes: u64,
}

impl Spans {
    pub fn of_lower(file: &FileData) -> Self {
        let mut spans = Self::default();
        lower_spans(file, 0).for_each(|span| drop(spans.set(span)));
        spans
    }

    pub fn all(&self) -> impl Iterator<Item = Span> {
        self.list.ending_after(0)
    }

    /// The bytes that are not in a hole.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// All of `range` in order, holes included.
    pub fn cover(&self, range: Range<u64>) -> impl Iterator<Item = Span> {
        cover(self.list.ending_after(range.start), range)
    }

    /// Lays `new` over what was there, and gives the ranges of the data file that fell out of use.
    pub fn set(&mut self, new: Span) -> Vec<Range<u64>> {
        let mut freed = Vec::new();
        while let Some(old) = self.list.first_ending_after(new.start)
            && let Some(covered) = old.clipped(new.start..new.end)
        {
            self.list.remove(old);
            self.bytes -= covered.length();
            freed.extend(covered.addresses());
            for rest in [0..new.start, new.end..u64::MAX].into_iter().filter_map(|side| old.clipped(side)) {
                self.list.insert(rest);
            }
        }
        if new.start < new.end && new.source != Source::Hole {
            self.add(new);
        }
        freed
    }

    /// Fills a hole, and joins the span before it if `new` continues that.
    fn add(&mut self, mut new: Span) {
        self.bytes += new.length();
        if let Some(previous) = self.list.first_ending_after(new.start.saturating_sub(1))
            && previous.end == new.start
            && previous.source_at(new.start) == new.source
        {
            self.list.remove(previous);
            new = Span { end: new.end, ..previous };
        }
        self.list.insert(new);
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
        assert_eq!(spans.all().collect::<Vec<_>>(), [span(0, 30, Source::Own(100))]);
    }

    #[test]
    fn scattered_changes_give_what_a_source_for_each_byte_gives() {
        const SIZE: u64 = 3000;
        let (mut spans, mut expected) = (Spans::default(), [Source::Hole; SIZE as usize]);
        let mut random = overply_testkit::Random(1);
        for round in 0..2000 {
            let start = random.below(SIZE - 20);
            let source = [Source::Hole, Source::Lower, Source::Own(round * 20)][random.below(3) as usize];
            let new = span(start, start + random.below(20), source);
            let replaced = &mut expected[new.in_buffer(0)];
            let own: Vec<_> = replaced.iter().copied().filter(|old| matches!(old, Source::Own(_))).collect();
            assert_eq!(spans.set(new).into_iter().flatten().map(Source::Own).collect::<Vec<_>>(), own);
            replaced.iter_mut().zip(start..).for_each(|(byte, offset)| *byte = new.source_at(offset));
        }
        assert!(matches!(spans.list, SpanList::Long(_)));
        let bytes = |part: Span| (part.start..part.end).map(move |offset| part.source_at(offset));
        assert_eq!(spans.cover(0..SIZE).flat_map(bytes).collect::<Vec<_>>(), expected);
        assert_eq!(spans.bytes(), expected.iter().filter(|&&byte| byte != Source::Hole).count() as u64);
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
