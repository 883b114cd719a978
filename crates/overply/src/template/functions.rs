//! Values as Go sees them, and the functions of Go's and Docker's templates.

use std::collections::BTreeMap;

use serde_json::Value;

use super::syntax::Parsed;

/// Beyond it, a width is a mistake.
const MAX_WIDTH: usize = 1000;

pub fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(truth) => *truth,
        Value::Number(number) => number.as_f64() != Some(0.0),
        other => length(other) > 0,
    }
}

fn length(value: &Value) -> usize {
    value.as_str().map_or_else(|| entries(value).len(), str::len)
}

/// The positions of a list, or the sorted keys of a map, with their values.
pub fn entries(value: &Value) -> Vec<(Value, &Value)> {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(position, item)| (position.into(), item)).collect()
        }
        Value::Object(map) => map
            .iter()
            .collect::<BTreeMap<_, _>>()
            .into_iter()
            .map(|(key, item)| (key.as_str().into(), item))
            .collect(),
        _ => Vec::new(),
    }
}

pub fn text(value: &Value) -> String {
    let listed = |entry: fn(&Value, &Value) -> String| {
        entries(value).iter().map(|(key, item)| entry(key, item)).collect::<Vec<_>>().join(" ")
    };
    match value {
        Value::Null => "<no value>".into(),
        Value::String(text) => text.clone(),
        Value::Array(_) => format!("[{}]", listed(|_, item| text(item))),
        Value::Object(_) => format!("map[{}]", listed(|key, item| format!("{}:{}", text(key), text(item)))),
        other => other.to_string(),
    }
}

/// A name that starts with a capital is a field of Docker's, and must exist. Any other may be a missing key.
pub fn field(value: &Value, name: &str) -> Parsed<Value> {
    let in_other_case =
        || value.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, it)| it);
    match value.get(name).or_else(in_other_case) {
        Some(found) => Ok(found.clone()),
        None if name.starts_with(char::is_uppercase) => Err(format!("there is no field {name:?}")),
        None => Ok(Value::Null),
    }
}

pub fn call(name: &str, arguments: &[Value]) -> Parsed<Value> {
    use Value::{Array, Number, String as Text};
    let joined =
        |items: &[Value], separator: &str| items.iter().map(text).collect::<Vec<_>>().join(separator);
    let count = |number: &serde_json::Number| number.as_u64().map_or(0, |count| count as usize);
    Ok(match (name, arguments) {
        ("json", [value]) => crate::output::escape_json(&value.to_string()).into(),
        ("index", [first, keys @ ..]) => keys.iter().try_fold(first.clone(), index)?,
        ("len", [value]) => length(value).into(),
        ("not", [value]) => (!is_true(value)).into(),
        ("and", [first @ .., last]) => first.iter().find(|value| !is_true(value)).unwrap_or(last).clone(),
        ("or", [first @ .., last]) => first.iter().find(|value| is_true(value)).unwrap_or(last).clone(),
        ("eq", [first, others @ ..]) => others.contains(first).into(),
        ("ne", [left, right]) => (left != right).into(),
        ("lt", [Number(left), Number(right)]) => (left.as_f64() < right.as_f64()).into(),
        ("le", [Number(left), Number(right)]) => (left.as_f64() <= right.as_f64()).into(),
        ("gt", [Number(left), Number(right)]) => (left.as_f64() > right.as_f64()).into(),
        ("ge", [Number(left), Number(right)]) => (left.as_f64() >= right.as_f64()).into(),
        ("print", _) => joined(arguments, "").into(),
        ("println", _) => (joined(arguments, " ") + "\n").into(),
        ("printf", [Text(format), values @ ..]) => printf(format, values)?.into(),
        ("join", [Array(items), Text(separator)]) => joined(items, separator).into(),
        ("join", [Value::Null, _]) => "".into(),
        ("split", [Text(whole), Text(separator)]) => whole.split(separator.as_str()).collect(),
        ("lower", [Text(text)]) => text.to_lowercase().into(),
        ("upper", [Text(text)]) => text.to_uppercase().into(),
        ("truncate", [Text(text), Number(end)]) => text.chars().take(count(end)).collect::<String>().into(),
        ("slice", [Text(text), Number(start), Number(end)]) => {
            text.chars().take(count(end)).skip(count(start)).collect::<String>().into()
        }
        _ => return Err(format!("there is no function {name:?} for these arguments")),
    })
}

fn index(value: Value, key: &Value) -> Parsed<Value> {
    let found = match (&value, key) {
        // As for a label that is not set.
        (Value::Object(map), Value::String(key)) => Some(map.get(key).cloned().unwrap_or("".into())),
        (Value::Null, Value::String(_)) => Some("".into()),
        _ => key.as_u64().and_then(|position| value.get(position as usize)).cloned(),
    };
    found.ok_or_else(|| format!("{value} has nothing at {key}"))
}

/// Knows `%s`, `%d`, `%v`, `%t` and `%q`, with a width and a precision.
fn printf(mut format: &str, values: &[Value]) -> Parsed<String> {
    let (mut values, mut printed) = (values.iter(), String::new());
    while let Some((before, rest)) = format.split_once('%') {
        printed += before;
        let (flags, rest) = rest.split_at(rest.find(|c| !"+-.0123456789".contains(c)).unwrap_or(rest.len()));
        let mut characters = rest.chars();
        let whole = match characters.next() {
            Some('%') => "%".into(),
            Some('s' | 'd' | 'v' | 't') if let Some(value) = values.next() => text(value),
            Some('q') if let Some(value) = values.next() => value.to_string(),
            _ => return Err("printf knows %s, %d, %v, %t and %q, each with a value".into()),
        };
        let (width, precision) = flags.split_once('.').unwrap_or((flags, ""));
        let shown: String = whole.chars().take(precision.parse().unwrap_or(usize::MAX)).collect();
        let size = width.trim_start_matches('-').parse().unwrap_or(0).min(MAX_WIDTH);
        printed +=
            &if width.starts_with('-') { format!("{shown:<size$}") } else { format!("{shown:>size$}") };
        format = characters.as_str();
    }
    Ok(printed + format)
}
