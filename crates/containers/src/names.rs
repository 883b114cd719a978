//! Ids, and the names of containers and volumes.

use overply_disk::OrDiskError;

use crate::{Error, Result};

const MAX_NAME_BYTES: usize = 200;

/// Docker's rule, which also makes a name safe as a file name.
pub(crate) fn check_name(kind: &'static str, name: &str) -> Result<()> {
    let valid = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    if valid { Ok(()) } else { Err(Error::BadName { kind, name: name.to_owned() }) }
}

/// 64 hexadecimal digits.
pub(crate) fn random_id() -> Result<String> {
    let mut bytes = [0; 32];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .or_cannot("read", "random bytes")?;
    Ok(hex::encode(bytes))
}
