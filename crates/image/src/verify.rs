//! Checks a stream against its digest.

use std::io::{self, Read};

use crate::{Digest, Error, Hasher, Result};

/// Passes a stream through, and fails with `InvalidData` in place of its end unless it had the
/// expected digest and size. Nothing read is trustworthy before that end is seen.
pub struct VerifyingReader<R> {
    inner: R,
    hasher: Hasher,
    digest: Digest,
    size: Option<u64>,
}

impl<R: Read> VerifyingReader<R> {
    pub fn new(inner: R, digest: Digest, size: Option<u64>) -> Self {
        Self { inner, hasher: Hasher::new(), digest, size }
    }

    /// Reads whatever is left, so that the check happens.
    pub fn finish(mut self) -> io::Result<()> {
        io::copy(&mut self, &mut io::sink()).map(drop)
    }

    fn check(&self, at_end: bool) -> Result<()> {
        let actual = self.hasher.size();
        match self.size {
            Some(expected) if actual > expected => Err(Error::TooLong { expected }),
            Some(expected) if at_end && actual < expected => Err(Error::TooShort { expected, actual }),
            _ if at_end && self.hasher.finish() != self.digest => {
                Err(Error::DigestMismatch { expected: self.digest, actual: self.hasher.finish() })
            }
            _ => Ok(()),
        }
    }
}

impl<R: Read> Read for VerifyingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        self.check(count == 0 && !buffer.is_empty())?;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verification_names_the_fault() {
        let verify = |bytes: &[u8]| VerifyingReader::new(bytes, Digest::of(b"abc"), Some(3)).finish();
        verify(b"abc").unwrap();
        for (bytes, fault) in [("abd", "digest"), ("ab", "shorter"), ("abcd", "longer")] {
            assert!(verify(bytes.as_bytes()).unwrap_err().to_string().contains(fault));
        }
    }
}
