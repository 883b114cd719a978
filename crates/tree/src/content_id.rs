//! Naming a file's bytes, in a time that does not grow with its holes.

/// Of a longer run of zeros, only this much is hashed, and then its place and length.
pub(crate) const LONGEST_HASHED_ZEROS: u64 = 256 << 20;

static ZEROS: [u8; 64 << 10] = [0; _];

/// What some bytes are, in any store and on any machine: their BLAKE3 hash, unless they have a very long run
/// of zeros. It does not matter whether zeros are stored or a hole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContentId(pub [u8; 32]);

impl ContentId {
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = ContentHasher::default();
        hasher.update(bytes);
        hasher.finish()
    }
}

impl From<blake3::Hash> for ContentId {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

#[derive(Default)]
pub struct ContentHasher {
    bytes: blake3::Hasher,
    position: u64,
    /// How many zeros come straight before `position`.
    zeros: u64,
    /// For each run that was cut short, where it ends among the hashed bytes, and its length.
    cuts: Vec<u8>,
}

impl ContentHasher {
    pub fn update(&mut self, bytes: &[u8]) {
        for part in bytes.chunks(ZEROS.len()) {
            if *part == ZEROS[..part.len()] {
                self.skip_to(self.position + part.len() as u64);
                continue;
            }
            let leading = part.iter().take_while(|&&byte| byte == 0).count();
            let cut = leading - self.add_zeros(leading as u64) as usize;
            self.bytes.update(&part[cut..]);
            self.end_run(part.len() - leading);
            self.zeros = part.iter().rev().take_while(|&&byte| byte == 0).count() as u64;
            self.position += part.len() as u64;
        }
    }

    /// Takes all that lies before `offset` and has not been given for zeros.
    pub fn skip_to(&mut self, offset: u64) {
        let count = self.add_zeros(offset - self.position);
        for start in (0..count).step_by(ZEROS.len()) {
            self.bytes.update(&ZEROS[..ZEROS.len().min((count - start) as usize)]);
        }
        self.position = offset;
    }

    pub fn finish(mut self) -> ContentId {
        self.end_run(0);
        let hash = self.bytes.finalize();
        if self.cuts.is_empty() { hash } else { blake3::keyed_hash(hash.as_bytes(), &self.cuts) }.into()
    }

    /// Gives how many of them are to be hashed.
    fn add_zeros(&mut self, count: u64) -> u64 {
        let room = LONGEST_HASHED_ZEROS.saturating_sub(self.zeros);
        self.zeros += count;
        count.min(room)
    }

    /// `after` bytes have been hashed since the run.
    fn end_run(&mut self, after: usize) {
        if self.zeros > LONGEST_HASHED_ZEROS {
            self.cuts
                .extend([self.bytes.count() - after as u64, self.zeros].map(u64::to_le_bytes).as_flattened());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: u64 = LONGEST_HASHED_ZEROS;

    fn id(parts: &[(u64, &[u8])]) -> ContentId {
        let mut hasher = ContentHasher::default();
        for (offset, bytes) in parts {
            hasher.skip_to(*offset);
            hasher.update(bytes);
        }
        hasher.finish()
    }

    #[test]
    fn ordinary_bytes_have_their_blake3_hash() {
        let bytes = [&[0; 70_000][..], b"a", &[0; 200_000], b"b\0"].concat();
        assert_eq!(ContentId::of(&bytes), blake3::hash(&bytes).into());
        assert_eq!(id(&[(70_000, b"a"), (270_001, b"b\0")]), ContentId::of(&bytes));
    }

    #[test]
    fn a_long_run_counts_by_its_length_however_it_is_stored() {
        let first = id(&[(0, b"a"), (LONG + 3, b"bc")]);
        assert_eq!(id(&[(0, b"a\0\0"), (LONG - 1, b"\0\0\0\0b"), (LONG + 4, b"c")]), first);
        assert_ne!(id(&[(0, b"a"), (LONG + 2, b"bc")]), first);
        assert_ne!(id(&[(0, b"a"), (LONG + 1, b"bc")]), first);
        assert_ne!(id(&[(1 << 50, b"")]), id(&[(1 << 51, b"")]));
    }
}
