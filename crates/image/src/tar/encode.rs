//! Writes ustar headers, with PAX records for whatever does not fit.
//!
//! Stored images are written again from their trees, so these bytes must never change. That rules out
//! `tar_core::EntryBuilder`, which never uses the prefix field and names its PAX headers differently.

use tar_core::{HeaderError, NAME_MAX_LEN, PAX_SCHILY_XATTR};

use super::header::{Header, padding};

const PREFIX_MAX_LEN: usize = 155;

impl Header {
    /// Appends the header's blocks to `out`.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> Result<(), HeaderError> {
        let mut records = Vec::new();
        let (prefix, name) = split_path(&self.path).unwrap_or_else(|| {
            put_record(&mut records, b"path", &self.path);
            (b"", &self.path[..NAME_MAX_LEN])
        });
        let mut block = new_block(name, self.kind as u8)?;
        block.as_ustar_mut().prefix[..prefix.len()].copy_from_slice(prefix);
        block.set_link_name(&self.link[..self.link.len().min(NAME_MAX_LEN)])?;
        if self.link.len() > NAME_MAX_LEN {
            put_record(&mut records, b"linkpath", &self.link);
        }
        for (key, value, outcome) in [
            ("uid", i128::from(self.uid), block.set_uid(self.uid.into())),
            ("gid", self.gid.into(), block.set_gid(self.gid.into())),
            ("size", self.size.into(), block.set_size(self.size)),
            ("mtime", self.mtime.into(), block.set_mtime(self.mtime.cast_unsigned())),
        ] {
            if outcome.is_err() {
                put_record(&mut records, key.as_bytes(), value.to_string().as_bytes());
            }
        }
        block.set_mode(self.mode)?;
        block.set_device(self.device.0, self.device.1)?;
        for (name, value) in &self.xattrs {
            put_record(&mut records, &[PAX_SCHILY_XATTR.as_bytes(), name].concat(), value);
        }
        if !records.is_empty() {
            let mut extension = new_block(b"PaxHeader", b'x')?;
            extension.set_size(records.len() as u64)?;
            put_block(out, extension);
            out.extend_from_slice(&records);
            out.extend_from_slice(padding(records.len() as u64));
        }
        put_block(out, block);
        Ok(())
    }
}

/// Splits a path at a slash so that it fits the prefix and name fields.
fn split_path(path: &[u8]) -> Option<(&[u8], &[u8])> {
    if path.len() <= NAME_MAX_LEN {
        return Some((b"", path));
    }
    let searched = &path[..(path.len() - 1).min(PREFIX_MAX_LEN + 1)];
    let slash = searched.iter().rposition(|&b| b == b'/')?;
    Some((&path[..slash], &path[slash + 1..])).filter(|(_, name)| name.len() <= NAME_MAX_LEN)
}

/// A block whose numbers are all zero, as one that overflows its field stays.
fn new_block(name: &[u8], flag: u8) -> Result<tar_core::Header, HeaderError> {
    let mut block = tar_core::HeaderBuilder::new_ustar();
    block.path(name)?.mode(0)?.uid(0)?.gid(0)?.size(0)?.mtime(0)?.entry_type(flag.into());
    Ok(*block.as_header())
}

fn put_block(out: &mut Vec<u8>, mut block: tar_core::Header) {
    block.set_checksum();
    // The library writes seven digits and a NUL. Our format has six, a NUL and a space.
    let checksum = &mut block.as_ustar_mut().cksum;
    checksum[0] = b' ';
    checksum.rotate_left(1);
    out.extend_from_slice(block.as_bytes());
}

/// `LENGTH KEY=VALUE\n`, where the length counts its own digits. `PaxBuilder` takes only UTF-8 keys, which
/// the name of an xattr need not be.
fn put_record(records: &mut Vec<u8>, key: &[u8], value: &[u8]) {
    let digits = |number: usize| number.ilog10() as usize + 1;
    let rest = key.len() + value.len() + 3;
    let length = rest + digits(rest + digits(rest));
    for part in [length.to_string().as_bytes(), b" ", key, b"=", value, b"\n"] {
        records.extend_from_slice(part);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::tar::read_header;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn headers_round_trip(
            path in "[a-zé ]{1,90}(/[a-z=\n]{1,90}){0,4}",
            link in "[a-z/]{0,200}",
            (uid, gid, mtime, size) in (any::<u32>(), 0..3_000_000u32, -9..1i64 << 34, 0..1u64 << 34),
            value in prop::collection::vec(any::<u8>(), 0..1100),
        ) {
            let xattrs = vec![(b"user.a".to_vec(), value)];
            let (path, link) = (path.into_bytes(), link.into_bytes());
            let header = Header { path, link, uid, gid, mtime, size, xattrs, mode: 0o4755, ..Header::default() };
            let mut bytes = Vec::new();
            header.encode(&mut bytes).unwrap();
            prop_assert_eq!(read_header(&mut &bytes[..]).unwrap(), Some(header));
        }
    }
}
