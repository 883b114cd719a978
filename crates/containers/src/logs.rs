//! Reading a container's log.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use overply_disk::OrDiskError;
use overply_runtime::Stream;

use crate::log::{CURRENT, Chunk, PREVIOUS, Reader};
use crate::{Containers, Error, Result};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default)]
pub struct LogOptions {
    /// Go on until the container ends.
    pub follow: bool,
    /// Only so many of the lines that are there already.
    pub tail: Option<usize>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// Takes a line or a part of one, with the time at which it was written.
pub type LogSink<'a> = dyn FnMut(Stream, Timestamp, &[u8]) -> io::Result<()> + 'a;

impl Containers<'_> {
    pub fn logs(&self, name: &str, options: LogOptions, sink: &mut LogSink<'_>) -> Result<()> {
        let container = self.find(name)?;
        if container.service.log_bytes == Some(0) {
            return Err(Error::NoLog(container.name));
        }
        let (directory, mut waiter) = (self.directory(&container.id), self.waiter(&container));
        let mut log = Log { directory: &directory, readers: Vec::new() };
        let is_wanted = |chunk: &Chunk| {
            options.since.is_none_or(|since| chunk.time >= since)
                && options.until.is_none_or(|until| chunk.time <= until)
        };
        let mut skipped = match options.tail {
            Some(tail) => log.count_lines(is_wanted).or_cannot("read the log of", name)?.saturating_sub(tail),
            None => 0,
        };
        let mut is_last_round = !options.follow;
        loop {
            let mut pass_on = || {
                while let Some(chunk) = log.next()? {
                    let mut rest = if is_wanted(&chunk) { &chunk.bytes[..] } else { &[] };
                    while skipped > 0 && !rest.is_empty() {
                        let end = rest.iter().position(|byte| *byte == b'\n');
                        skipped -= usize::from(end.is_some());
                        rest = end.map_or(&[], |end| &rest[end + 1..]);
                    }
                    if !rest.is_empty() {
                        sink(chunk.stream, chunk.time, rest)?;
                    }
                }
                io::Result::Ok(())
            };
            match pass_on() {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                passed => passed.or_cannot("show the log of", name)?,
            }
            if is_last_round {
                return Ok(());
            }
            skipped = 0;
            is_last_round = waiter.wait(Some(FOLLOW_INTERVAL))?.is_some()
                || options.until.is_some_and(|until| Timestamp::now() > until);
        }
    }
}

/// Both files as one, while they are written and replaced.
struct Log<'a> {
    directory: &'a Path,
    /// The oldest first.
    readers: Vec<Reader>,
}

impl Log<'_> {
    fn next(&mut self) -> io::Result<Option<Chunk>> {
        loop {
            if let Some(chunk) = self.readers.first_mut().map(Reader::next).transpose()?.flatten() {
                return Ok(Some(chunk));
            }
            if self.readers.len() > 1 {
                self.readers.remove(0);
            } else if !self.open_newer()? {
                return Ok(None);
            }
        }
    }

    /// Gives whether there is a file after the last one that is open.
    fn open_newer(&mut self) -> io::Result<bool> {
        let last = self.readers.last().map(|reader| reader.file.metadata()).transpose()?;
        let mut seen: Vec<u64> = last.iter().map(MetadataExt::ino).collect();
        let position = self.readers.len();
        for name in [CURRENT, PREVIOUS] {
            let file = match File::open(self.directory.join(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let inode = file.metadata()?.ino();
            if seen.contains(&inode) {
                break;
            }
            seen.push(inode);
            self.readers.insert(position, Reader { file, position: 0 });
        }
        Ok(self.readers.len() > position)
    }

    /// Of the files as they are now, which stay open for reading.
    fn count_lines(&mut self, is_wanted: impl Fn(&Chunk) -> bool) -> io::Result<usize> {
        self.open_newer()?;
        let (mut lines, mut is_open) = (0, false);
        for reader in &mut self.readers {
            while let Some(chunk) = reader.next()? {
                if is_wanted(&chunk) {
                    lines += chunk.bytes.iter().filter(|byte| **byte == b'\n').count();
                    is_open = !chunk.bytes.ends_with(b"\n");
                }
            }
            reader.position = 0;
        }
        Ok(lines + usize::from(is_open))
    }
}
