//! Spans in order: small for the usual file, and quick to change for one that is written all over.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use crate::span::Span;

const MAX_SHORT: usize = 64;

/// Its spans never overlap.
pub(crate) enum SpanList {
    Short(Vec<Span>),
    /// By their ends.
    #[expect(clippy::box_collection, reason = "every inode would grow without the box")]
    Long(Box<BTreeMap<u64, Span>>),
}

impl Default for SpanList {
    fn default() -> Self {
        Self::Short(Vec::new())
    }
}

impl SpanList {
    pub fn ending_after(&self, offset: u64) -> impl Iterator<Item = Span> {
        let (short, long) = match self {
            Self::Short(spans) => (&spans[spans.partition_point(|span| span.end <= offset)..], None),
            Self::Long(spans) => (&[][..], Some(spans.range((Excluded(offset), Unbounded)))),
        };
        short.iter().chain(long.into_iter().flatten().map(|(_, span)| span)).copied()
    }

    pub fn first_ending_after(&self, offset: u64) -> Option<Span> {
        self.ending_after(offset).next()
    }

    pub fn insert(&mut self, new: Span) {
        match self {
            Self::Short(spans) if spans.len() < MAX_SHORT => {
                if spans.capacity() == 0 {
                    // Most files never have a second span.
                    spans.reserve_exact(1);
                }
                spans.insert(spans.partition_point(|span| span.end < new.end), new);
            }
            Self::Short(spans) => {
                let by_end = spans.iter().chain([&new]).map(|span| (span.end, *span));
                *self = Self::Long(Box::new(by_end.collect()));
            }
            Self::Long(spans) => drop(spans.insert(new.end, new)),
        }
    }

    pub fn remove(&mut self, old: Span) {
        match self {
            Self::Short(spans) => spans.retain(|span| span.end != old.end),
            Self::Long(spans) => drop(spans.remove(&old.end)),
        }
    }
}
