//! JSON as image tools write it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Result, limits};

pub(crate) fn parse<T: DeserializeOwned>(what: &'static str, bytes: &[u8], limit: u64) -> Result<T> {
    limits::check(what, bytes.len() as u64, limit, "bytes")?;
    limits::check(what, count_values(bytes) as u64, limits::JSON_VALUES, "JSON values")?;
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|error| Error::Invalid { what, reason: error.to_string() })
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

/// Go matches `fields` whatever their case, so images with `cmd` for `Cmd` work under Docker. Kept as an
/// unknown field, such a key would there overrule the one that a build writes.
pub(crate) fn in_any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
    fields: &[&str],
) -> Result<Option<T>, D::Error> {
    let Some(object) = Option::<Map<String, Value>>::deserialize(deserializer)? else { return Ok(None) };
    let respell = |key: String| {
        fields.iter().find(|field| field.eq_ignore_ascii_case(&key)).map_or(key, |field| field.to_string())
    };
    let object = object.into_iter().map(|(key, value)| (respell(key), value)).collect();
    T::deserialize(Value::Object(object)).map(Some).map_err(serde::de::Error::custom)
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
