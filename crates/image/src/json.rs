//! JSON as image tools write it.

use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Deserializer, Serialize};

use crate::loose::{self, Shape};
use crate::{Error, Result, limits};

pub(crate) fn parse<T: DeserializeOwned>(what: &'static str, bytes: &[u8], limit: u64) -> Result<T> {
    serde_json::from_str(&text(what, bytes, limit)?).map_err(invalid(what))
}

/// As `parse`, for a document that Docker reads as loosely as Go allows.
pub(crate) fn parse_as<T: DeserializeOwned>(
    shape: Shape,
    what: &'static str,
    bytes: &[u8],
    limit: u64,
) -> Result<T> {
    let text = text(what, bytes, limit)?;
    let mut input = serde_json::Deserializer::from_str(&text);
    let value = shape.deserialize(&mut input).map_err(invalid(what))?;
    input.end().and_then(|()| T::deserialize(value)).map_err(invalid(what))
}

fn text(what: &'static str, bytes: &[u8], limit: u64) -> Result<String> {
    limits::check(what, bytes.len() as u64, limit, "bytes")?;
    limits::check(what, count_values(bytes) as u64, limits::JSON_VALUES, "JSON values")?;
    Ok(loose::unicode(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)))
}

fn invalid(what: &'static str) -> impl Fn(serde_json::Error) -> Error {
    move |error| Error::Invalid { what, reason: error.to_string() }
}

/// Every value but the outermost follows a comma or an opening bracket.
pub(crate) fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut escaped) = (0, false, false);
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    // Serialising fails only for maps whose keys are not strings, and no document has one.
    serde_json::to_vec(value).unwrap_or_default()
}

/// Go writes an empty list or map as `null`.
pub(crate) fn nullable<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
