//! The times in records, which are seconds since 1970.

use jiff::Timestamp;

pub fn rfc_3339(seconds: i64) -> String {
    Timestamp::from_second(seconds).unwrap_or_default().to_string()
}

/// The time since then, in its largest unit: `3 minutes`.
pub fn since(seconds: i64) -> String {
    let elapsed = (Timestamp::now().as_second() - seconds).max(0);
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| elapsed >= *length).unwrap_or((1, "second"));
    let count = elapsed / length;
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}
