//! The tar writer. Workers read and compress pieces; the calling thread hashes and writes them in order.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::num::NonZero;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread;

use flate2::Crc;
use overply_tree::{Change, ContentReader};
use parking_lot::Mutex;

use super::compress::{Compressor, GZIP_HEADER, gzip_trailer};
use super::plan::{Plan, Span};
use super::{Dialect, Piece, PieceCache, PieceKey, Plain};
use crate::{Compression, Descriptor, Hasher, Result};

/// More workers than this would only wait for the one SHA-256 pass.
const MAX_WORKERS: usize = 16;
/// Workers beyond one per core, which keep the cores busy while others wait for the disk.
const SPARE_WORKERS: usize = 4;
/// Pieces in flight beyond one per worker, so that a slow piece does not idle the others.
const SPARE_PIECES: usize = 2;

#[derive(Clone, Copy, Default)]
pub struct WriteOptions<'a> {
    pub compression: Compression,
    pub dialect: Dialect,
    /// `SOURCE_DATE_EPOCH`: later modification times become this one.
    pub clamp_mtime: Option<i64>,
    pub cache: Option<&'a dyn PieceCache>,
    /// Follows the number of cores unless set. The output does not depend on it.
    pub workers: Option<NonZero<usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    pub plain: Plain,
    /// The blob, with its OCI media type.
    pub blob: Descriptor,
    /// Empty for an uncompressed blob.
    pub pieces: Vec<Piece>,
    /// How many of the pieces were not compressed anew.
    pub reused: usize,
}

/// The digest and size of the tar for `changes`, without compressing or keeping it.
pub fn diff_id(changes: &[Change], content: &dyn ContentReader, clamp_mtime: Option<i64>) -> Result<Plain> {
    let options =
        WriteOptions { compression: Compression::Uncompressed, clamp_mtime, ..WriteOptions::default() };
    Ok(write(changes, content, &options, &mut io::sink())?.plain)
}

/// Writes `changes`, in their order, as one blob. `out` gets whole pieces and needs no buffer; an
/// error from it stops the work.
pub fn write(
    changes: &[Change],
    content: &dyn ContentReader,
    options: &WriteOptions,
    out: &mut dyn Write,
) -> Result<Written> {
    let plan = Plan::new(changes, options.dialect, options.clamp_mtime)?;
    let cores = || thread::available_parallelism().map_or(1, NonZero::get);
    let wanted = options.workers.map_or_else(|| cores() + SPARE_WORKERS, NonZero::get);
    let workers = wanted.min(MAX_WORKERS).min(plan.spans.len() - 1).max(1);
    let (job_sender, jobs) = channel();
    let jobs = Mutex::new(jobs);
    thread::scope(|scope| {
        // Moved in, so that every way out of this closure ends the workers.
        let job_sender = job_sender;
        for _ in 0..workers {
            let worker = Worker { plan: &plan, content, cache: options.cache, jobs: &jobs };
            let compressor = Compressor::new(options.compression)?;
            thread::Builder::new().spawn_scoped(scope, move || worker.run(compressor))?;
        }
        let mut blob = Blob::start(out, options)?;
        let mut pending = VecDeque::new();
        for span in &plan.spans {
            let is_full = pending.len() >= workers + SPARE_PIECES;
            let buffers = pending.pop_front_if(|_| is_full).map(|oldest| blob.append(oldest)).transpose()?;
            let (done, result) = sync_channel(1);
            job_sender
                .send(Job { span, buffers: buffers.unwrap_or_default(), done })
                .map_err(|_| lost_worker())?;
            pending.push_back(result);
        }
        pending.into_iter().try_for_each(|result| blob.append(result).map(drop))?;
        blob.finish()
    })
}

fn lost_worker() -> io::Error {
    io::Error::other("a compression thread stopped")
}

/// One piece on its way, in memory that the next piece uses again.
#[derive(Default)]
struct Buffers {
    plain: Vec<u8>,
    packed: Vec<u8>,
    /// `None` where nothing is compressed.
    key: Option<PieceKey>,
    reused: bool,
    /// Of `plain`, for gzip.
    crc: Crc,
}

struct Job<'a> {
    span: &'a Span<'a>,
    buffers: Buffers,
    done: SyncSender<Result<Buffers>>,
}

struct Worker<'a, 'plan> {
    plan: &'plan Plan<'plan>,
    content: &'a dyn ContentReader,
    cache: Option<&'a dyn PieceCache>,
    jobs: &'a Mutex<Receiver<Job<'plan>>>,
}

impl Worker<'_, '_> {
    fn run(&self, mut compressor: Option<Compressor>) {
        let next = || self.jobs.lock().recv();
        let mut repeated = None;
        while let Ok(Job { span, buffers, done }) = next() {
            if done.send(self.produce(span, buffers, compressor.as_mut(), &mut repeated)).is_err() {
                return;
            }
        }
    }

    /// `repeated` is the last piece that shrank to almost nothing, as each piece of a long hole does.
    fn produce(
        &self,
        span: &Span,
        mut buffers: Buffers,
        compressor: Option<&mut Compressor>,
        repeated: &mut Option<(PieceKey, Vec<u8>)>,
    ) -> Result<Buffers> {
        self.plan.render(span, self.content, &mut buffers.plain)?;
        let Some(compressor) = compressor else { return Ok(buffers) };
        if let Compressor::Gzip(..) = compressor {
            buffers.crc.reset();
            buffers.crc.update(&buffers.plain);
        }
        let key = *buffers.key.insert(compressor.key(&buffers.plain));
        let again = repeated.as_ref().filter(|(known, _)| *known == key).map(|(_, packed)| packed.clone());
        let cached = again.or_else(|| self.cache?.get(&key));
        buffers.reused = cached.is_some();
        match cached {
            Some(packed) => buffers.packed = packed,
            None => compressor.compress(&buffers.plain, &mut buffers.packed)?,
        }
        if buffers.packed.len() < buffers.plain.len() / 500 {
            *repeated = Some((key, buffers.packed.clone()));
        }
        Ok(buffers)
    }
}

struct Blob<'a> {
    out: &'a mut dyn Write,
    cache: Option<&'a dyn PieceCache>,
    compression: Compression,
    plain: Hasher,
    crc: Crc,
    packed: Hasher,
    pieces: Vec<Piece>,
    reused: usize,
}

impl<'a> Blob<'a> {
    fn start(
        out: &'a mut dyn Write,
        &WriteOptions { compression, cache, .. }: &WriteOptions<'a>,
    ) -> io::Result<Self> {
        let (plain, packed) = (Hasher::new(), Hasher::new());
        let mut blob =
            Self { out, cache, compression, plain, crc: Crc::new(), packed, pieces: Vec::new(), reused: 0 };
        if compression == Compression::Gzip {
            blob.write_packed(&GZIP_HEADER)?;
        }
        Ok(blob)
    }

    fn write_packed(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.packed.update(bytes);
        self.out.write_all(bytes)
    }

    fn append(&mut self, result: Receiver<Result<Buffers>>) -> Result<Buffers> {
        let buffers = result.recv().map_err(|_| lost_worker())??;
        self.plain.update(&buffers.plain);
        let Some(key) = buffers.key else {
            self.out.write_all(&buffers.plain)?;
            return Ok(buffers);
        };
        let (len, checksum) = (buffers.packed.len() as u32, libdeflater::crc32(&buffers.packed));
        let piece = Piece { key, offset: self.packed.size(), len, checksum };
        self.reused += usize::from(buffers.reused);
        self.crc.combine(&buffers.crc);
        self.write_packed(&buffers.packed)?;
        self.pieces.push(piece);
        self.cache.inspect(|cache| cache.note(piece));
        Ok(buffers)
    }

    fn finish(mut self) -> Result<Written> {
        let compression = self.compression;
        if compression == Compression::Gzip {
            self.write_packed(&gzip_trailer(&self.crc))?;
        }
        self.out.flush()?;
        let stored = if compression == Compression::Uncompressed { &self.plain } else { &self.packed };
        Ok(Written {
            plain: Plain { diff_id: self.plain.finish(), size: self.plain.size() },
            blob: Descriptor::new(compression.media_type(), stored.finish(), stored.size()),
            pieces: self.pieces,
            reused: self.reused,
        })
    }
}
