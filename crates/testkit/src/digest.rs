//! SHA-256, as hexadecimal digits.

use std::io::{self, Read};

pub(crate) fn sha256(mut input: impl Read) -> io::Result<String> {
    let mut context = ring::digest::Context::new(&ring::digest::SHA256);
    let mut buffer = [0; 64 << 10];
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(hex::encode(context.finish())),
            read => context.update(&buffer[..read]),
        }
    }
}
