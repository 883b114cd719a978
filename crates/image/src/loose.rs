//! Reads JSON as Go's `encoding/json` reads it into Docker's types, and gives its usual spelling.
//!
//! Go matches a field whatever its case, takes the last of two with one name, and takes `null` for any
//! type's empty value. Kept as an unknown field, a `cmd` would under Docker overrule the `Cmd` of a build.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    /// A string, a number or a set, which needs no repair.
    Plain,
    /// A list or a map of strings.
    Strings,
    /// A list of strings, or one string that stands for a list of one.
    Command,
    /// Its known fields. Others stay as they are.
    Object(&'static [(&'static str, Shape)]),
    List(&'static Shape),
}

impl<'de> DeserializeSeed<'de> for Shape {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        let text = |value: Value| if value.is_null() { "".into() } else { value };
        if let Self::Object(_) | Self::List(_) = self {
            return input.deserialize_any(self);
        }
        Ok(match (self, Value::deserialize(input)?) {
            (Self::Plain, value) => value,
            (Self::Command, Value::String(word)) => vec![word].into(),
            (_, Value::Array(list)) => list.into_iter().map(text).collect(),
            (_, Value::Object(map)) => map.into_iter().map(|(key, value)| (key, text(value))).collect(),
            (_, value) => value,
        })
    }
}

impl<'de> Visitor<'de> for Shape {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::List(_)) { "a list" } else { "an object" })
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let Self::List(&shape) = self else { return Err(Error::custom("expected an object, not a list")) };
        let mut list = Vec::new();
        while let Some(value) = input.next_element_seed(shape)? {
            list.push(if value.is_null() { Map::new().into() } else { value });
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let Self::Object(fields) = self else { return Err(Error::custom("expected a list, not an object")) };
        let mut object = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            match fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(&key)) {
                Some(&(name, shape)) => match input.next_value_seed(shape)? {
                    Value::Null => object.remove(name),
                    value => object.insert(name.into(), value),
                },
                None => object.insert(key, input.next_value()?),
            };
        }
        Ok(object.into())
    }
}

/// `json` with U+FFFD for bytes that are not UTF-8, and for each escaped half of a surrogate pair that
/// stands alone.
pub(crate) fn unicode(json: &[u8]) -> String {
    let mut text = String::with_capacity(json.len());
    for chunk in json.utf8_chunks() {
        let mut rest = chunk.valid();
        while let Some(start) = rest.find('\\') {
            let unit = |offset: usize| {
                let digits = rest.get(start + offset..)?.strip_prefix("\\u")?.get(..4)?;
                u16::from_str_radix(digits, 16).ok()
            };
            let (kept, replacement, skipped) = match (unit(0), unit(6)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, "", 0),
                (Some(0xd800..0xe000), _) => (0, "\u{fffd}", 6),
                _ => (1 + usize::from(rest[start + 1..].starts_with('\\')), "", 0),
            };
            text.extend([&rest[..start + kept], replacement]);
            rest = &rest[start + kept + skipped..];
        }
        text.push_str(rest);
        text.extend(chunk.invalid().iter().map(|_| '\u{fffd}'));
    }
    text
}
