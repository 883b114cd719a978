//! GNU's four ways to store a file with holes, and the reader that fills the holes in.

use std::io::{self, Read};

use tar_core::SparseEntry;

use super::block::{Blocks, damaged, decimal, number};
use super::header::{BLOCK, Header, padding};
use crate::Result;
use crate::fill::fill;

/// What an entry's `GNU.sparse.*` records say.
#[derive(Default)]
pub(super) struct Map {
    name: Option<Vec<u8>>,
    real_size: Option<u64>,
    /// Offsets and lengths, alternating.
    numbers: Vec<u64>,
    precedes_data: bool,
}

impl Map {
    pub(super) fn note(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        match key.strip_prefix(b"GNU.sparse.").unwrap_or_default() {
            b"name" => self.name = Some(value.to_vec()),
            b"size" | b"realsize" => self.real_size = Some(decimal(value, "sparse size")?),
            b"major" => self.precedes_data = value == b"1",
            b"offset" | b"numbytes" | b"map" => {
                for digits in value.split(|&b| b == b',') {
                    self.numbers.push(decimal(digits, "sparse map")?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives `header` the true name, size and extents if its file is sparse.
    pub(super) fn apply(
        mut self,
        header: &mut Header,
        block: &tar_core::Header,
        blocks: &mut Blocks,
    ) -> Result<()> {
        let mut stored = header.size;
        if block.entry_type().is_gnu_sparse() {
            self.read_old_form(block, blocks)?;
        } else if self.precedes_data {
            stored = stored.checked_sub(self.read_lines(blocks)?).ok_or_else(inconsistent)?;
        }
        let Some(size) = self.real_size else { return Ok(()) };
        let (pairs, []) = self.numbers.as_chunks() else { return Err(inconsistent()) };
        let (mut end, mut total) = (0, 0);
        for &[offset, len] in pairs {
            end = offset
                .checked_add(len)
                .filter(|&next| offset >= end && next <= size)
                .ok_or_else(inconsistent)?;
            total += len;
        }
        if total != stored {
            return Err(inconsistent());
        }
        header.extents = Some(pairs.iter().map(|&[offset, length]| SparseEntry { offset, length }).collect());
        header.size = size;
        if let Some(name) = self.name {
            header.path = name;
        }
        Ok(())
    }

    /// Four pairs in the header and twenty-one in each further block, each run followed by a "more" flag.
    fn read_old_form(&mut self, header: &tar_core::Header, blocks: &mut Blocks) -> Result<()> {
        self.real_size = Some(number(&header.as_gnu().realsize, "sparse size")?);
        let (mut block, mut pairs) = (*header.as_bytes(), 386..482);
        loop {
            for field in block[pairs.clone()]
                .chunks(24)
                .take_while(|pair| pair[0] != 0)
                .flat_map(|pair| pair.chunks(12))
            {
                self.numbers.push(number(field, "sparse map")?);
            }
            if block[pairs.end] == 0 {
                return Ok(());
            }
            (block, pairs) = (blocks.next()?, 0..504);
        }
    }

    /// A count and then the pairs, a number to a line. Returns the bytes that they took.
    fn read_lines(&mut self, blocks: &mut Blocks) -> Result<u64> {
        let (mut count, mut line, mut used) = (None, Vec::new(), 0);
        self.numbers.clear();
        loop {
            used += BLOCK as u64;
            for byte in blocks.next()? {
                if byte != b'\n' {
                    line.push(byte);
                    continue;
                }
                let value = decimal(&std::mem::take(&mut line), "sparse map")?;
                match count {
                    None => count = Some(value),
                    Some(_) => self.numbers.push(value),
                }
                if count == Some(self.numbers.len() as u64 / 2) {
                    return Ok(used);
                }
            }
        }
    }
}

fn inconsistent() -> crate::Error {
    damaged("a sparse file's map does not fit its size")
}

/// One entry's bytes, with zeros for holes.
pub(crate) struct Content<'a> {
    input: &'a mut dyn Read,
    /// Those still to come, last first.
    extents: Vec<SparseEntry>,
    position: u64,
    size: u64,
    stored: u64,
}

impl<'a> Content<'a> {
    pub(crate) fn new(input: &'a mut dyn Read, header: &Header) -> Self {
        let mut extents =
            header.extents.clone().unwrap_or_else(|| vec![SparseEntry { offset: 0, length: header.size }]);
        extents.retain(|extent| extent.length > 0);
        extents.reverse();
        let stored = extents.iter().map(|extent| extent.length).sum();
        Self { input, extents, position: 0, size: header.size, stored }
    }

    /// Skips to the next header.
    pub(crate) fn finish(self) -> io::Result<()> {
        let unread: u64 = self.extents.iter().map(|extent| extent.length).sum();
        if unread > 0 && io::copy(&mut self.input.take(unread), &mut io::sink())? < unread {
            return Err(truncated());
        }
        // Some writers end the archive without padding its last file.
        fill(self.input, &mut [0; BLOCK][..padding(self.stored).len()]).map(drop)
    }
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let up_to = |len: u64| len.min(buffer.len() as u64) as usize;
        let count = match self.extents.last_mut() {
            Some(extent) if extent.offset == self.position && !buffer.is_empty() => {
                let wanted = up_to(extent.length);
                let count = self.input.read(&mut buffer[..wanted])?;
                if count == 0 {
                    return Err(truncated());
                }
                extent.offset += count as u64;
                extent.length -= count as u64;
                self.extents.pop_if(|extent| extent.length == 0);
                count
            }
            next => {
                let count = up_to(next.map_or(self.size, |extent| extent.offset) - self.position);
                buffer[..count].fill(0);
                count
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

fn truncated() -> io::Error {
    damaged("it ends inside a file").into()
}
