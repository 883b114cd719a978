//! Requests that read and write the bytes of a file.

use std::io::IoSliceMut;
use std::ops::Range;
use std::sync::Arc;

use overply_tree::{ContentReader, Node};
use rustix::fs::FallocateFlags;
use rustix::io::{Errno, ReadWriteFlags, preadv, preadv2};

use crate::UnionError;
use crate::error::Answer;
use crate::host_file::HostFile;
use crate::ino::Ino;
use crate::inode::{Body, Inode};
use crate::record::Record;
use crate::span::{Source, Span};
use crate::spans::{cover, lower_spans};
use crate::state::State;

/// A read that still lacks its parts from earlier layers. Those never change, so they need no lock.
pub(crate) struct Read {
    pub buffer: Vec<u8>,
    node: Option<Arc<Node>>,
    offset: u64,
    missing: Vec<Span>,
}

impl Read {
    /// Starts to read what the file has of `range`, with this layer's parts.
    fn start(inode: &Inode, range: Range<u64>, own: &HostFile) -> Result<Self, UnionError> {
        let (start, end) = (range.start, range.end.min(inode.size()).max(range.start));
        let buffer = vec![0; (end - start) as usize];
        let mut read = Self { buffer, node: inode.lower.clone(), offset: start, missing: Vec::new() };
        let Body::File { spans, .. } = &inode.body else {
            read.missing.extend((start < end).then_some(Span { start, end, source: Source::Lower }));
            return Ok(read);
        };
        for span in spans.cover(start..end) {
            match span.source {
                Source::Own(address) => own.read(address, &mut read.buffer[span.in_buffer(start)])?,
                Source::Lower => read.missing.push(span),
                Source::Hole => {}
            }
        }
        Ok(read)
    }

    pub fn fill(&mut self, reader: &dyn ContentReader) -> Result<(), UnionError> {
        let Some(file) = self.node.as_ref().and_then(|node| node.entry.file()) else { return Ok(()) };
        self.missing
            .iter()
            .try_for_each(|span| {
                reader.read_at(file, span.start, &mut self.buffer[span.in_buffer(self.offset)])
            })
            .map_err(UnionError::LowerContent)
    }

    /// Takes what the host has in memory, and says whether that was all. Errors are left for `fill` to find.
    pub fn fill_from_cache(&mut self, reader: &dyn ContentReader) -> bool {
        if let Some(file) = self.node.as_ref().and_then(|node| node.entry.file())
            && !self.missing.is_empty()
            && let Ok(Some((host, start))) = reader.open_whole(file)
        {
            self.missing.retain(|span| {
                let mut part = [IoSliceMut::new(&mut self.buffer[span.in_buffer(self.offset)])];
                let read = match preadv2(&host, &mut part, start + span.start, ReadWriteFlags::NOWAIT) {
                    Err(Errno::OPNOTSUPP) => preadv(&host, &mut part, start + span.start),
                    other => other,
                };
                read != Ok(span.length() as usize)
            });
        }
        self.missing.is_empty()
    }
}

impl State {
    pub fn read(&mut self, ino: Ino, range: Range<u64>) -> Answer<Read> {
        Ok(self.table.peek(ino, |inode| Read::start(inode, range, &self.data.host))??)
    }

    /// Bytes of this layer are overwritten in place. All others get new space.
    pub fn write(&mut self, ino: Ino, offset: u64, bytes: &[u8]) -> Answer<()> {
        let end = offset + bytes.len() as u64;
        let (&mut size, spans) = self.table.inode(ino)?.content_mut()?;
        let parts: Vec<Span> = spans.cover(offset..end).collect();
        if self.data.host.is_durable() {
            self.unsynced.insert(ino);
        }
        for part in parts {
            let bytes = &bytes[part.in_buffer(offset)];
            if let Source::Own(address) = part.source {
                self.data.host.write(address, bytes)?;
            } else {
                let source = Source::Own(self.data.append(bytes)?);
                self.commit(Record::Map { ino, span: Span { source, ..part } })?;
            }
            if part.end > size {
                self.commit(Record::Resize { ino, size: part.end })?;
            }
        }
        Ok(())
    }

    /// Space is not reserved: a range that was never written is a hole.
    pub fn allocate(&mut self, ino: Ino, range: Range<u64>, flags: FallocateFlags) -> Answer<()> {
        let zeroing = FallocateFlags::PUNCH_HOLE | FallocateFlags::ZERO_RANGE;
        if !(zeroing | FallocateFlags::KEEP_SIZE).contains(flags) {
            return Err(Errno::OPNOTSUPP.into());
        }
        if flags.intersects(zeroing) {
            self.commit(Record::Map {
                ino,
                span: Span { start: range.start, end: range.end, source: Source::Hole },
            })?;
        }
        if !flags.contains(FallocateFlags::KEEP_SIZE) && range.end > self.table.inode(ino)?.size() {
            self.commit(Record::Resize { ino, size: range.end })?;
        }
        self.touch(ino, true)
    }

    /// The first hole, or the first data, at or after `offset`.
    pub fn seek(&mut self, ino: Ino, offset: u64, hole: bool) -> Answer<u64> {
        let is_wanted = |span: &Span| (span.source == Source::Hole) == hole;
        self.table.peek(ino, |inode| {
            let size = inode.size();
            let found = match (&inode.body, inode.lower_file()) {
                (Body::File { spans, .. }, _) => spans.cover(offset..size).find(is_wanted),
                (_, Some(file)) => cover(lower_spans(file, offset), offset..size).find(is_wanted),
                _ => return Err(Errno::INVAL.into()),
            };
            Ok(found.map(|span| span.start).or((hole && offset < size).then_some(size)).ok_or(Errno::NXIO)?)
        })?
    }
}
