//! The values of `-e` and `--env-file`.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use overply_disk::OrDiskError;

use crate::{Error, Result};

/// More than the kernel passes to a program.
const MAX_FILE_BYTES: u64 = 8 << 20;

/// Gives the `NAME=value` lines and bare names of a file. As in Docker, quotes are part of a value.
pub fn read_env_file(path: &Path) -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .or_cannot("read", path.display())?;
    // Classic Mac OS ends lines with a carriage return alone.
    let line_end = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).split(|byte| *byte == line_end);
    let bad_line = |line, reason| Error::BadEnvFile { path: path.to_owned(), line, reason };
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(bad_line(lines.count(), "the file is larger than 8 MiB"));
    }
    let mut variables = Vec::new();
    for (index, line) in lines.enumerate() {
        let bad = |reason| bad_line(index + 1, reason);
        let line = str::from_utf8(line)
            .ok()
            .filter(|line| !line.contains('\0'))
            .ok_or_else(|| bad("it is not UTF-8 text"))?;
        let line = line.trim_end_matches('\r').trim_start();
        if line.contains('\r') {
            return Err(bad("a carriage return stands in the middle of the line"));
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        match name_of(line) {
            "" => return Err(bad("the variable has no name")),
            name if name.contains(char::is_whitespace) => {
                return Err(bad("the variable's name holds a space"));
            }
            _ => variables.push(line.to_owned()),
        }
    }
    Ok(variables)
}

/// Applies `given` to an image's variables. A bare name takes our own value, or else unsets the variable.
pub(crate) fn merge(image: &[String], given: &[String]) -> Result<Vec<String>> {
    let last: HashMap<&str, usize> = given.iter().map(|variable| name_of(variable)).zip(0..).collect();
    if last.contains_key("") {
        return Err(Error::NamelessVariable);
    }
    let mut merged: Vec<String> =
        image.iter().filter(|known| !last.contains_key(name_of(known))).cloned().collect();
    for (_, variable) in
        given.iter().enumerate().filter(|(position, variable)| last[name_of(variable)] == *position)
    {
        if variable.contains('=') {
            merged.push(variable.clone());
        } else if let Some(value) = std::env::var_os(variable) {
            merged.push(format!("{variable}={}", value.to_string_lossy()));
        }
    }
    Ok(merged)
}

fn name_of(variable: &str) -> &str {
    variable.split_once('=').map_or(variable, |(name, _)| name)
}
