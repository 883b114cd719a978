//! Bounds on input, far above real use. Anything past them is refused with an error.

use std::io::{self, Read};

/// The size of a Dockerfile or an ignore file.
pub const MAX_FILE_BYTES: usize = 4 << 20;
/// The instructions in a Dockerfile.
pub const MAX_INSTRUCTIONS: usize = 10_000;
/// The flags, or the heredocs, of one instruction.
pub const MAX_FLAGS: usize = 1_000;
/// The bytes that variables may add to one word or heredoc.
pub const MAX_EXPANSION_BYTES: usize = 1 << 20;
/// How deeply `${a:-${b:-...}}` may nest.
pub const MAX_EXPANSION_DEPTH: usize = 64;
/// The character comparisons that the `#`, `%` and `/` modifiers may make for one [`crate::Expander`].
pub const MAX_PATTERN_STEPS: usize = 20_000_000;
/// The length of one ignore pattern or wildcard.
pub const MAX_PATTERN_BYTES: usize = 4_096;
/// The patterns in an ignore file.
pub const MAX_IGNORE_RULES: usize = 20_000;

/// Reads one byte more than the parsers accept, so that they refuse the file.
pub fn read_limited(input: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
