//! `read_exact` for input that may end early.

use std::io::{self, Read};

/// Reads until `buffer` is full or the input ends, and returns the count.
pub(crate) fn fill(input: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    fill_counting(input, buffer, &mut filled).map(|()| filled)
}

/// As `fill`, with a count that also holds after an error.
pub(crate) fn fill_counting(input: &mut dyn Read, buffer: &mut [u8], filled: &mut usize) -> io::Result<()> {
    while *filled < buffer.len() {
        match input.read(&mut buffer[*filled..]) {
            Ok(0) => break,
            Ok(count) => *filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
