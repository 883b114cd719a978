//! Writes ustar headers, with PAX records for whatever does not fit.

use super::*;

impl Header {
    /// Appends the header's blocks to `out`.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let mut block = [0; BLOCK];
        let mut records = Vec::new();
        match split_path(&self.path) {
            Some((prefix, name)) => {
                put_text(&mut block[PREFIX], prefix);
                put_text(&mut block[NAME], name);
            }
            None => {
                put_text(&mut block[NAME], &self.path);
                put_record(&mut records, b"path", &self.path);
            }
        }
        put_text(&mut block[LINK], &self.link);
        if self.link.len() > LINK.len() {
            put_record(&mut records, b"linkpath", &self.link);
        }
        for (field, key, value) in [
            (UID, "uid", i128::from(self.uid)),
            (GID, "gid", self.gid.into()),
            (SIZE, "size", self.size.into()),
            (MTIME, "mtime", self.mtime.into()),
        ] {
            let fitting = u64::try_from(value).ok().filter(|value| value >> (3 * (field.len() - 1)) == 0);
            put_octal(&mut block[field], fitting.unwrap_or(0));
            if fitting.is_none() {
                put_record(&mut records, key.as_bytes(), value.to_string().as_bytes());
            }
        }
        // Linux has 12 bits for a major number and 20 for a minor one; the fields hold 21.
        put_octal(&mut block[MAJOR], self.device.0.into());
        put_octal(&mut block[MINOR], self.device.1.into());
        put_octal(&mut block[MODE], self.mode.into());
        for (name, value) in &self.xattrs {
            put_record(&mut records, &[XATTR_RECORD, name].concat(), value);
        }
        if !records.is_empty() {
            put_extension(out, &records);
        }
        put_block(out, block, self.kind as u8);
    }
}

/// Splits a path at a slash so that it fits the prefix and name fields.
fn split_path(path: &[u8]) -> Option<(&[u8], &[u8])> {
    if path.len() <= NAME.len() {
        return Some((b"", path));
    }
    let searched = &path[..(path.len() - 1).min(PREFIX.len() + 1)];
    let slash = searched.iter().rposition(|&b| b == b'/')?;
    Some((&path[..slash], &path[slash + 1..])).filter(|(_, name)| name.len() <= NAME.len())
}

fn put_extension(out: &mut Vec<u8>, records: &[u8]) {
    let mut block = [0; BLOCK];
    put_text(&mut block[NAME], b"PaxHeader");
    for field in [MODE, UID, GID, MTIME] {
        put_octal(&mut block[field], 0);
    }
    put_octal(&mut block[SIZE], records.len() as u64);
    put_block(out, block, b'x');
    out.extend_from_slice(records);
    out.extend_from_slice(padding(records.len() as u64));
}

fn put_block(out: &mut Vec<u8>, mut block: [u8; BLOCK], flag: u8) {
    block[TYPE] = flag;
    block[MAGIC].copy_from_slice(USTAR);
    let sum = checksum(&block);
    put_octal(&mut block[CHECKSUM.start..CHECKSUM.end - 1], sum.into());
    block[CHECKSUM.end - 1] = b' ';
    out.extend_from_slice(&block);
}

/// `LENGTH KEY=VALUE\n`, where the length counts its own digits.
fn put_record(records: &mut Vec<u8>, key: &[u8], value: &[u8]) {
    let digits = |number: usize| number.ilog10() as usize + 1;
    let rest = key.len() + value.len() + 3;
    let length = rest + digits(rest + digits(rest));
    for part in [length.to_string().as_bytes(), b" ", key, b"=", value, b"\n"] {
        records.extend_from_slice(part);
    }
}

fn put_text(field: &mut [u8], text: &[u8]) {
    let len = text.len().min(field.len());
    field[..len].copy_from_slice(&text[..len]);
}

/// Leaves the field's last byte as the terminator.
fn put_octal(field: &mut [u8], mut value: u64) {
    for digit in field.iter_mut().rev().skip(1) {
        *digit = b'0' + (value & 7) as u8;
        value >>= 3;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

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
            header.encode(&mut bytes);
            prop_assert_eq!(read_header(&mut &bytes[..]).unwrap(), Some(header));
        }
    }
}
