//! Content hashes of host files, kept between builds so that unchanged files are not read again.
//!
//! A hash is filed under a stamp of the file's inode, size, mtime and ctime. Nobody can set a
//! ctime, so any edit changes the stamp, unless it falls in the same clock tick as the one before.
//! Files that young get a passing stamp, which is never saved. So do files with extended
//! attributes, which lets a scan skip asking the others for theirs.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use overply_disk::{DiskError, OrDiskError};
use overply_tree::{ContentId, Stamp, Timestamp};
use parking_lot::Mutex;
use rustix::fs::Statx;

const MAGIC: &[u8] = b"overply hashes 1\n";
const RECORD_BYTES: usize = size_of::<Stamp>() + size_of::<ContentId>();
const PASSING_BIT: u8 = 1;

/// Hashes of files that this build did not look at are kept up to this many, for other targets.
const MAX_UNUSED: usize = 50_000;

type ByStamp<T> = HashMap<Stamp, T, BuildHasherDefault<StampHasher>>;

pub(crate) struct KnownHashes {
    file: Option<PathBuf>,
    opened: Timestamp,
    /// With whether this build has met the file.
    saved: ByStamp<(ContentId, AtomicBool)>,
    learned: Mutex<ByStamp<ContentId>>,
}

impl KnownHashes {
    /// A missing or damaged file only means that everything is hashed again.
    pub fn load(file: Option<PathBuf>) -> Self {
        let bytes = file.as_ref().and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
        let records = bytes
            .strip_prefix(MAGIC)
            .and_then(|rest| rest.split_last_chunk::<32>())
            .filter(|(records, checksum)| blake3::hash(records) == **checksum)
            .map_or(&[][..], |(records, _)| records);
        let saved = records.as_chunks::<RECORD_BYTES>().0.iter().map(|record| {
            let (mut stamp, mut hash) = (Stamp::default(), ContentId([0; 32]));
            stamp.copy_from_slice(&record[..size_of::<Stamp>()]);
            hash.0.copy_from_slice(&record[size_of::<Stamp>()..]);
            (stamp, (hash, AtomicBool::new(false)))
        });
        Self { file, opened: Timestamp::now(), saved: saved.collect(), learned: Mutex::default() }
    }

    pub fn stamp(&self, stat: &Statx) -> Stamp {
        let (mtime, ctime) = (stat.stx_mtime, stat.stx_ctime);
        let fields = [
            rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor),
            stat.stx_ino,
            stat.stx_size,
            mtime.tv_sec.cast_unsigned(),
            ctime.tv_sec.cast_unsigned(),
            u64::from(mtime.tv_nsec) << 32 | u64::from(ctime.tv_nsec),
        ];
        let mut stamp = Stamp::default();
        stamp.copy_from_slice(&blake3::hash(fields.map(u64::to_le_bytes).as_flattened()).as_bytes()[..16]);
        stamp[0] &= !PASSING_BIT;
        let nanos = |seconds: i64, nanos: u32| i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
        // Timestamps advance every 10 ms at worst, or every 2 s where they have no fraction.
        let tick = if ctime.tv_nsec == 0 { nanos(2, 0) } else { nanos(0, 20_000_000) };
        let is_young =
            nanos(ctime.tv_sec, ctime.tv_nsec) + tick > nanos(self.opened.seconds, self.opened.nanos);
        if is_young { self.passing(stamp) } else { stamp }
    }

    pub fn passing(&self, mut stamp: Stamp) -> Stamp {
        stamp[0] |= PASSING_BIT;
        stamp
    }

    /// What earlier builds knew.
    pub fn recall(&self, stamp: &Stamp) -> Option<ContentId> {
        let (hash, met) = self.saved.get(stamp)?;
        met.store(true, Ordering::Relaxed);
        Some(*hash)
    }

    pub fn get(&self, stamp: &Stamp) -> Option<ContentId> {
        self.learned.lock().get(stamp).copied().or_else(|| self.recall(stamp))
    }

    pub fn reserve(&self, count: usize) {
        self.learned.lock().reserve(count);
    }

    /// Gives the hash that was known before.
    pub fn replace(&self, stamp: &Stamp, hash: ContentId) -> Option<ContentId> {
        let mut learned = self.learned.lock();
        let known = learned.get(stamp).copied().or_else(|| self.recall(stamp));
        if known != Some(hash) {
            learned.insert(*stamp, hash);
        }
        known
    }

    pub fn save(&self) -> Result<(), DiskError> {
        let learned = self.learned.lock();
        let lasting = || learned.iter().filter(|(stamp, _)| stamp[0] & PASSING_BIT == 0);
        let Some(path) = self.file.as_ref().filter(|_| lasting().next().is_some()) else { return Ok(()) };
        let saved = |wanted: bool| {
            let chosen = self.saved.iter().filter(move |(_, (_, met))| met.load(Ordering::Relaxed) == wanted);
            chosen.map(|(stamp, (hash, _))| (stamp, hash))
        };
        let mut records = Vec::new();
        for (stamp, hash) in saved(false).take(MAX_UNUSED).chain(saved(true)).chain(lasting()) {
            records.extend_from_slice(stamp);
            records.extend_from_slice(&hash.0);
        }
        replace_file(path, &records).or_cannot("write", path.display())
    }
}

/// Not synced: the checksum catches a file that a crash left incomplete.
fn replace_file(path: &Path, records: &[u8]) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    for part in [MAGIC, records, blake3::hash(records).as_bytes()] {
        file.write_all(part)?;
    }
    // Renaming over an existing file makes ext4 write the new one out at once. If it stays, it is replaced.
    let _ = std::fs::remove_file(path);
    file.persist(path)?;
    Ok(())
}

/// Stamps are uniform already.
#[derive(Default)]
struct StampHasher(u64);

impl Hasher for StampHasher {
    fn write(&mut self, bytes: &[u8]) {
        if let Some(tail) = bytes.last_chunk() {
            self.0 = u64::from_le_bytes(*tail);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
