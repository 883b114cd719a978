//! SHA-256 digests, and how to compute them.

use std::io::{self, Write};
use std::str::FromStr;

#[derive(Debug, thiserror::Error)]
pub enum DigestError {
    #[error("invalid digest {0:?}: expected sha256: and 64 lowercase hex digits")]
    Invalid(String),
    #[error("unsupported digest algorithm {0:?}: only sha256 is supported")]
    Unsupported(String),
}

/// A SHA-256 digest, written `sha256:` and 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Debug, derive_more::Display)]
#[debug("{}", self)]
#[display("sha256:{}", self.hex())]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = Hasher::new();
        hasher.update(bytes);
        hasher.finish()
    }

    pub const fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// Parses the 64 digits alone.
    pub fn from_hex(digits: &str) -> Result<Self, DigestError> {
        let mut bytes = [0; 32];
        if digits.bytes().any(|b| b.is_ascii_uppercase()) || hex::decode_to_slice(digits, &mut bytes).is_err()
        {
            return Err(DigestError::Invalid(digits.to_owned()));
        }
        Ok(Self(bytes))
    }

    pub const fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }

    /// The twelve digits by which Docker shows an image or a layer.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl FromStr for Digest {
    type Err = DigestError;

    fn from_str(text: &str) -> Result<Self, DigestError> {
        if let Some(algorithm) = other_algorithm(text) {
            return Err(DigestError::Unsupported(algorithm.to_owned()));
        }
        text.strip_prefix("sha256:")
            .and_then(|digits| Self::from_hex(digits).ok())
            .ok_or_else(|| DigestError::Invalid(text.to_owned()))
    }
}

/// The algorithm of a well-formed digest that is not SHA-256.
pub(crate) fn other_algorithm(digest: &str) -> Option<&str> {
    let (algorithm, encoded) = digest.split_once(':')?;
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'));
    let is_valid = algorithm.split(['+', '.', '_', '-']).all(is_word)
        && !encoded.is_empty()
        && encoded.bytes().all(|b| b.is_ascii_alphanumeric() || b"=_-".contains(&b));
    (is_valid && algorithm != "sha256").then_some(algorithm)
}

crate::as_string::as_string!(Digest);

/// The name of the filesystem that results from applying the layer `diff_id` on `parent`.
pub fn chain_id(parent: Option<Digest>, diff_id: Digest) -> Digest {
    parent.map_or(diff_id, |parent| Digest::of(format!("{parent} {diff_id}").as_bytes()))
}

/// The chain ID after each layer.
pub fn chain_ids(diff_ids: &[Digest]) -> Vec<Digest> {
    let mut chain = Vec::with_capacity(diff_ids.len());
    for &diff_id in diff_ids {
        chain.push(chain_id(chain.last().copied(), diff_id));
    }
    chain
}

/// Computes a digest and a size piece by piece.
#[derive(Clone)]
pub struct Hasher {
    context: ring::digest::Context,
    size: u64,
}

impl Hasher {
    pub fn new() -> Self {
        Self { context: ring::digest::Context::new(&ring::digest::SHA256), size: 0 }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.context.update(bytes);
        self.size += bytes.len() as u64;
    }

    /// The number of bytes hashed so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The digest of the bytes hashed so far.
    pub fn finish(&self) -> Digest {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(self.context.clone().finish().as_ref());
        Digest(bytes)
    }
}

impl Default for Hasher {
    fn default() -> Self {
        Self::new()
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ABC: &str = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn text_form_is_strict() {
        assert_eq!(Digest::of(b"abc").to_string(), ABC);
        assert_eq!(ABC.parse::<Digest>().unwrap().short(), "ba7816bf8f01");
        for bad in [&ABC[7..], &ABC[..70], &ABC.replace('b', "B"), "sha256:../../etc", "sha512:00"] {
            assert!(bad.parse::<Digest>().is_err(), "{bad}");
        }
    }

    #[test]
    fn chain_ids_include_the_prefixes() {
        let a = Digest::of(b"abc");
        assert_eq!(chain_ids(&[a, a]), [a, Digest::of(format!("{ABC} {ABC}").as_bytes())]);
    }
}
