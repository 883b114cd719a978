//! Fetches and decompresses on one thread while another applies the result.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::Scope;

use super::Dialect;
use crate::decompress::is_ragged_end;
use crate::fill::fill_counting;
use crate::{Hasher, Result, decompress, limits};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 16;

/// The plain form of a blob, hashed as it is read.
pub(super) struct ReadAhead {
    full: Receiver<io::Result<Vec<u8>>>,
    spent: Sender<Vec<u8>>,
    chunk: Vec<u8>,
    position: usize,
    hasher: Hasher,
}

impl ReadAhead {
    /// The thread ends when the blob does, or at its next chunk once this value is dropped.
    pub(super) fn spawn<'scope>(
        scope: &'scope Scope<'scope, '_>,
        blob: impl Read + Send + 'scope,
    ) -> io::Result<Self> {
        let (full_sender, full) = sync_channel(CHUNKS_AHEAD);
        let (spent, spent_receiver) = channel();
        std::thread::Builder::new().spawn_scoped(scope, move || {
            if let Err(error) = produce(blob, &full_sender, &spent_receiver) {
                // Nobody listens if the reader has failed first.
                let _ = full_sender.send(Err(error));
            }
        })?;
        Ok(Self { full, spent, chunk: Vec::new(), position: 0, hasher: Hasher::new() })
    }

    /// Reads what follows the last entry, which counts towards the digests. Docker stops before it in an
    /// archive, so there only a wrong checksum is an error.
    pub(super) fn finish(mut self, dialect: Dialect) -> io::Result<Hasher> {
        loop {
            match self.advance() {
                Ok(true) => {}
                Err(error) if dialect == Dialect::Layer || !is_ragged_end(&error) => return Err(error),
                _ => return Ok(self.hasher),
            }
        }
    }

    fn advance(&mut self) -> io::Result<bool> {
        let Ok(next) = self.full.recv() else { return Ok(false) };
        // A producer that has finished needs no buffer.
        let _ = self.spent.send(std::mem::replace(&mut self.chunk, next?));
        self.position = 0;
        self.hasher.update(&self.chunk);
        check_unpacked_size(self.hasher.size())?;
        Ok(true)
    }
}

pub(super) fn check_unpacked_size(bytes: u64) -> Result<()> {
    limits::check("the unpacked size", bytes, limits::UNPACKED_BYTES, "bytes")
}

fn produce(
    mut blob: impl Read,
    full: &SyncSender<io::Result<Vec<u8>>>,
    spent: &Receiver<Vec<u8>>,
) -> io::Result<()> {
    let mut plain = decompress(&mut blob)?;
    loop {
        let recycled = spent.try_recv().ok().filter(|chunk| chunk.len() == CHUNK_BYTES);
        let mut chunk = recycled.unwrap_or_else(|| vec![0; CHUNK_BYTES]);
        let mut len = 0;
        let outcome = fill_counting(&mut plain, &mut chunk, &mut len);
        chunk.truncate(len);
        // What comes before a failure is handed over too: the tar may end in it.
        if len > 0 && full.send(Ok(chunk)).is_err() {
            return Ok(());
        }
        outcome?;
        if len < CHUNK_BYTES {
            break;
        }
    }
    drop(plain);
    // A verifying reader gives its verdict only at its end.
    io::copy(&mut blob, &mut io::sink()).map(drop)
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position == self.chunk.len() && !self.advance()? {
            return Ok(0);
        }
        let count = (&self.chunk[self.position..]).read(buffer)?;
        self.position += count;
        Ok(count)
    }
}
