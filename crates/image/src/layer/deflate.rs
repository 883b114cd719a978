//! Turns a finished DEFLATE stream (RFC 1951) into one that another can follow, as a sync flush leaves it.
//!
//! libdeflate cannot flush, and only a walk over the blocks finds the bit that marks the last one. This walk
//! counts bits and copies no data, which adds about a tenth to the time of compressing. A walk with
//! zlib-rs's inflate adds a quarter, and its deflate, which can flush, takes a third longer for the same size.

/// The order in which a block lists the code that its other codes are written in.
const LENGTH_ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
const END_OF_BLOCK: u16 = 256;
const MAX_SYMBOLS: usize = 288;
/// A table of steps is indexed by the next ten bits. A larger one takes longer to fill than it saves.
const WINDOW: usize = 1 << 10;

/// Clears the mark of the last block, and reaches a byte boundary with an empty stored one.
/// `None` if `stream` is not exactly one DEFLATE stream.
pub(super) fn reopen(stream: &mut Vec<u8>) -> Option<()> {
    let mut bits = Bits { bytes: stream, position: 0 };
    let last = loop {
        let (start, is_last) = (bits.position, bits.take(1) == 1);
        bits.skip_block()?;
        if is_last {
            break start;
        }
    };
    let end = Some(bits.position).filter(|end| end.div_ceil(8) == stream.len())?;
    stream[last / 8] &= !(1 << (last % 8));
    // The empty block's header is three zero bits.
    stream.resize((end + 3).div_ceil(8), 0);
    stream[end / 8] &= (1 << (end % 8)) - 1;
    stream.extend([0, 0, 0xff, 0xff]);
    Some(())
}

/// A canonical Huffman code.
struct Code {
    /// The symbols whose words have `n` bits are `symbols[ends[n - 1]..ends[n]]`.
    ends: [usize; 16],
    symbols: [u16; MAX_SYMBOLS],
}

impl Code {
    fn new(lengths: &[u8]) -> Self {
        let mut code = Self { ends: [0; 16], symbols: [0; MAX_SYMBOLS] };
        lengths.iter().for_each(|&length| code.ends[usize::from(length)] += 1);
        let mut start = 0;
        for count in &mut code.ends {
            start += std::mem::replace(count, start);
        }
        for (&length, symbol) in lengths.iter().zip(0..) {
            let end = &mut code.ends[usize::from(length)];
            code.symbols[*end] = symbol;
            *end += 1;
        }
        code
    }

    fn with_length(&self, length: usize) -> &[u16] {
        &self.symbols[self.ends[length - 1]..self.ends[length]]
    }

    /// The symbol that `bits` start with, and the length of its word.
    fn decode(&self, bits: u64) -> Option<(u16, u8)> {
        let mut rank = 0;
        for length in 1..16 {
            rank = 2 * rank + (bits >> (length - 1) & 1) as usize;
            match self.with_length(length).get(rank) {
                Some(&symbol) => return Some((symbol, length as u8)),
                None => rank -= self.with_length(length).len(),
            }
        }
        None
    }

    /// `decode` and then `meaning`, for every value of as many bits as index the table.
    fn table<T: Copy, const N: usize>(&self, too_long: T, meaning: impl Fn(u16, u8) -> T) -> [T; N] {
        let (mut table, mut word) = ([too_long; N], 0u32);
        for length in 1..=N.ilog2() {
            table.copy_within(..1 << (length - 1), 1 << (length - 1));
            word *= 2;
            for &symbol in self.with_length(length as usize) {
                table[(word.reverse_bits() >> (32 - length)) as usize] = meaning(symbol, length as u8);
                word += 1;
            }
        }
        table
    }
}

/// How to get past one or two words.
#[derive(Clone, Copy)]
#[repr(align(4))]
struct Step {
    /// With the extra bits of a length or a distance.
    bits: u8,
    /// Without the last word's extra bits, which decide nothing.
    deciding: u8,
    /// Whether a distance follows.
    in_match: bool,
}

impl Step {
    /// For a word that the table leaves to `Code::decode`: a long one, or the end of the block.
    fn stay(in_match: bool) -> Self {
        Self { bits: 0, deciding: 64, in_match }
    }

    fn over(symbol: u16, length: u8, is_distance: bool) -> Self {
        let extra = match symbol {
            _ if is_distance => (symbol / 2).saturating_sub(1),
            END_OF_BLOCK => return Self::stay(false),
            265..285 => (symbol - 261) / 4,
            _ => 0,
        };
        Self { bits: length + extra as u8, deciding: length, in_match: symbol > END_OF_BLOCK }
    }
}

/// For each code and each value of the next bits, the step that they decide.
fn steps(codes: &[Code; 2]) -> [[Step; WINDOW]; 2] {
    let single: [[Step; WINDOW]; 2] = [false, true].map(|is_distance| {
        codes[usize::from(is_distance)]
            .table(Step::stay(is_distance), |symbol, length| Step::over(symbol, length, is_distance))
    });
    let mut double = single;
    // Most matches then take one step, and so do two literals.
    for (bits, step) in double[0].iter_mut().enumerate() {
        let second = single[usize::from(step.in_match)][(bits >> step.bits) % WINDOW];
        let both = Step { bits: step.bits + second.bits, deciding: step.bits + second.deciding, ..second };
        *step = std::hint::select_unpredictable(u32::from(both.deciding) <= WINDOW.ilog2(), both, *step);
    }
    double
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    /// At least 57 bits, with zeros past the end.
    fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        word >> (self.position % 8)
    }

    fn take(&mut self, count: usize) -> usize {
        let value = self.peek() as usize & ((1 << count) - 1);
        self.position += count;
        value
    }

    fn skip_block(&mut self) -> Option<()> {
        let (lengths, literals) = match self.take(2) {
            0 => {
                self.position = self.position.next_multiple_of(8);
                let (len, complement) = (self.take(16), self.take(16));
                self.position += 8 * len;
                return (len ^ complement == 0xffff).then_some(());
            }
            1 => ([&[8; 144][..], &[9; 112], &[7; 24], &[8; 8], &[5; 32]].concat(), 288),
            2 => self.read_lengths()?,
            _ => return None,
        };
        self.skip_words(&[Code::new(&lengths[..literals]), Code::new(&lengths[literals..])])
    }

    /// The lengths of a block's two codes, and how many belong to the first.
    fn read_lengths(&mut self) -> Option<(Vec<u8>, usize)> {
        let (literals, distances, listed) = (self.take(5) + 257, self.take(5) + 1, self.take(4) + 4);
        let mut lengths = [0; LENGTH_ORDER.len()];
        for &symbol in &LENGTH_ORDER[..listed] {
            lengths[symbol] = self.take(3) as u8;
        }
        let table: [_; 1 << 7] = Code::new(&lengths).table(None, |symbol, length| Some((symbol, length)));
        let mut lengths = Vec::with_capacity(literals + distances);
        while lengths.len() < literals + distances {
            let (symbol, used) = table[self.peek() as usize % table.len()]?;
            self.position += usize::from(used);
            let (length, count) = match symbol {
                16 => (*lengths.last()?, 3 + self.take(2)),
                17 => (0, 3 + self.take(3)),
                18 => (0, 11 + self.take(7)),
                _ => (symbol as u8, 1),
            };
            lengths.resize(lengths.len() + count, length);
        }
        (lengths.len() == literals + distances).then_some((lengths, literals))
    }

    fn skip_words(&mut self, codes: &[Code; 2]) -> Option<()> {
        let (steps, mut step) = (steps(codes), Step::stay(false));
        while self.position < 8 * self.bytes.len() {
            let mut bits = self.peek();
            // A step passes at most 23 bits, so the third still sees a whole window.
            for _ in 0..3 {
                step = steps[usize::from(step.in_match)][bits as usize % WINDOW];
                bits >>= step.bits;
                self.position += usize::from(step.bits);
            }
            if step.bits == 0 {
                let (symbol, length) = codes[usize::from(step.in_match)].decode(self.peek())?;
                if symbol == END_OF_BLOCK {
                    self.position += usize::from(length);
                    return Some(());
                }
                step = Step::over(symbol, length, step.in_match);
                self.position += usize::from(step.bits);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use libdeflater::{CompressionLvl, Compressor};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Noise, skewed bytes and copies, which give stored blocks, long words and every kind of match.
    fn text(parts: &[(u8, usize, u64)]) -> Vec<u8> {
        let mut text = vec![];
        for &(kind, len, mut seed) in parts {
            let distance = 1 + ((seed as usize % 32_768) >> (seed >> 60));
            for _ in 0..len {
                seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
                text.push(match (kind, text.len().checked_sub(distance)) {
                    (0, _) => (seed >> 56) as u8,
                    (1, _) | (_, None) => 8 * seed.leading_zeros().min(31) as u8 + (seed >> 32) as u8 % 8,
                    (_, Some(earlier)) => text[earlier],
                });
            }
        }
        text
    }

    fn deflate(level: i32, text: &[u8]) -> Vec<u8> {
        let mut compressor = Compressor::new(CompressionLvl::new(level).unwrap());
        let mut stream = vec![0; compressor.deflate_compress_bound(text.len())];
        let len = compressor.deflate_compress(text, &mut stream).unwrap();
        stream[..len].to_vec()
    }

    fn parts() -> impl Strategy<Value = Vec<(u8, usize, u64)>> {
        let len = prop_oneof![6 => 0..20usize, 6 => 0..300usize, 1 => 0..70_000usize];
        prop::collection::vec((0..4u8, len, any::<u64>()), 0..20)
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn zlib_reads_joined_streams_as_one(pieces in prop::collection::vec((0..7, parts()), 1..4)) {
            let (mut joined, mut expected) = (Vec::new(), Vec::new());
            for (level, parts) in pieces {
                let text = text(&parts);
                let mut stream = deflate(level, &text);
                reopen(&mut stream).unwrap();
                joined.extend(stream);
                expected.extend(text);
            }
            joined.extend(deflate(0, b""));
            let (mut zlib, mut found) = (flate2::Decompress::new(false), Vec::with_capacity(expected.len() + 1));
            let status = zlib.decompress_vec(&joined, &mut found, flate2::FlushDecompress::Finish).unwrap();
            prop_assert_eq!((status, zlib.total_in()), (flate2::Status::StreamEnd, joined.len() as u64));
            prop_assert!(found == expected);
        }

        #[test]
        fn a_stream_with_a_byte_more_or_less_is_refused(parts in parts()) {
            let stream = deflate(4, &text(&parts));
            prop_assert_eq!(reopen(&mut stream[..stream.len() - 1].to_vec()), None);
            prop_assert_eq!(reopen(&mut [&stream[..], &[0]].concat()), None);
        }
    }
}
