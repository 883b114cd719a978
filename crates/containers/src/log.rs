//! The files that hold a container's output: `log`, and the `log.1` before it. Each is a series of chunks:
//! a byte for the stream, the time in nanoseconds, the length, and the output as it came.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use overply_runtime::Stream;

pub(crate) const CURRENT: &str = "log";
pub(crate) const PREVIOUS: &str = "log.1";
const HEADER_BYTES: usize = 13;
/// The runtime never gives more at once.
const MAX_CHUNK_BYTES: usize = 1 << 16;

pub(crate) struct Chunk {
    pub stream: Stream,
    pub time: Timestamp,
    pub bytes: Vec<u8>,
}

pub(crate) struct Reader {
    pub file: File,
    pub position: u64,
}

impl Reader {
    /// `None` at the end, and at a chunk that has not been written whole.
    pub(crate) fn next(&mut self) -> io::Result<Option<Chunk>> {
        match self.read() {
            Err(error)
                if matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData) =>
            {
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn read(&mut self) -> io::Result<Chunk> {
        let mut header = [0; HEADER_BYTES];
        self.file.read_exact_at(&mut header, self.position)?;
        let [stream, time @ .., a, b, c, d] = header;
        let (stream, length) = match (stream, u32::from_le_bytes([a, b, c, d]) as usize) {
            (1, length @ ..=MAX_CHUNK_BYTES) => (Stream::Stdout, length),
            (2, length @ ..=MAX_CHUNK_BYTES) => (Stream::Stderr, length),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, self.position + HEADER_BYTES as u64)?;
        self.position += (HEADER_BYTES + length) as u64;
        Ok(Chunk {
            stream,
            time: Timestamp::from_nanosecond(i64::from_le_bytes(time).into()).unwrap_or_default(),
            bytes,
        })
    }
}

/// It opens nothing until there is output.
pub(crate) struct Writer {
    directory: PathBuf,
    /// For each of the two files.
    limit: u64,
    open: Option<(File, u64)>,
}

impl Writer {
    pub(crate) fn new(directory: &Path, bytes: u64) -> Self {
        Self { directory: directory.to_owned(), limit: bytes / 2, open: None }
    }

    /// A log that cannot be written, as on a full disk, must not stop the container.
    pub(crate) fn write(&mut self, stream: Stream, bytes: &[u8]) {
        let room = (self.limit as usize).saturating_sub(HEADER_BYTES).min(MAX_CHUNK_BYTES);
        if room > 0
            && let Err(error) = bytes.chunks(room).try_for_each(|chunk| self.append(stream, chunk))
        {
            tracing::debug!(%error, "some output is missing from the log");
        }
    }

    fn append(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let time = (Timestamp::now().as_nanosecond() as i64).to_le_bytes();
        let kind = if stream == Stream::Stdout { 1 } else { 2 };
        let chunk = [&[kind][..], &time, &(bytes.len() as u32).to_le_bytes(), bytes].concat();
        let (mut file, mut size) = self.open.take().map_or_else(|| self.reopen(), Ok)?;
        if size + chunk.len() as u64 > self.limit {
            // A rename over a file would make ext4 write this one out at once.
            let _ = fs::remove_file(self.directory.join(PREVIOUS));
            fs::rename(self.directory.join(CURRENT), self.directory.join(PREVIOUS))?;
            (file, size) = self.reopen()?;
        }
        file.write_all(&chunk)?;
        self.open = Some((file, size + chunk.len() as u64));
        Ok(())
    }

    /// Cuts off a chunk that a crash or a failure has left unfinished.
    fn reopen(&self) -> io::Result<(File, u64)> {
        let file = File::options().read(true).append(true).create(true).open(self.directory.join(CURRENT))?;
        let mut reader = Reader { file, position: 0 };
        while reader.next()?.is_some() {}
        if reader.file.metadata()?.len() > reader.position {
            reader.file.set_len(reader.position)?;
        }
        Ok((reader.file, reader.position))
    }
}
