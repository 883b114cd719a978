//! Content hashes of host files, kept between builds so that unchanged files are not read again.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use overply_disk::{DiskError, OrDiskError};
use overply_tree::{ContentId, Stamp};
use parking_lot::Mutex;

use crate::stamp::is_passing;

const MAGIC: &[u8] = b"overply hashes 2\n";
const RECORD_BYTES: usize = size_of::<Stamp>() + size_of::<ContentId>();

/// Hashes of files that this build did not look at are kept up to this many, for other targets.
const MAX_UNUSED: usize = 50_000;

type ByStamp<T> = HashMap<Stamp, T, BuildHasherDefault<StampHasher>>;

pub(crate) struct KnownHashes {
    file: Option<PathBuf>,
    /// With whether this build has met the file.
    saved: ByStamp<(ContentId, AtomicBool)>,
    learned: Mutex<ByStamp<ContentId>>,
    distrusted: Mutex<HashSet<Stamp, BuildHasherDefault<StampHasher>>>,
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
        Self { file, saved: saved.collect(), learned: Mutex::default(), distrusted: Mutex::default() }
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

    /// Gives the hash that the file is known by: this one, unless it had another.
    pub fn learn(&self, stamp: &Stamp, hash: ContentId) -> ContentId {
        self.recall(stamp).unwrap_or_else(|| *self.learned.lock().entry(*stamp).or_insert(hash))
    }

    /// Makes the next build read the file again.
    pub fn distrust(&self, stamp: &Stamp) {
        self.distrusted.lock().insert(*stamp);
    }

    pub fn save(&self) -> Result<(), DiskError> {
        let (learned, distrusted) = (self.learned.lock(), self.distrusted.lock());
        let lasting = || learned.iter().filter(|(stamp, _)| !is_passing(stamp));
        let has_news = lasting().next().is_some() || !distrusted.is_empty();
        let Some(path) = self.file.as_ref().filter(|_| has_news) else { return Ok(()) };
        let saved = |wanted: bool| {
            let chosen = self.saved.iter().filter(move |(_, (_, met))| met.load(Ordering::Relaxed) == wanted);
            chosen.map(|(stamp, (hash, _))| (stamp, hash))
        };
        let mut records = Vec::new();
        let all = saved(false).take(MAX_UNUSED).chain(saved(true)).chain(lasting());
        for (stamp, hash) in all.filter(|(stamp, _)| !distrusted.contains(*stamp)) {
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
