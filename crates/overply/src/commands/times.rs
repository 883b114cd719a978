//! The times in records, which are seconds since 1970.

use jiff::Timestamp;
use overply_text::counted;

const DAY: i64 = 86_400;

pub fn rfc_3339(seconds: i64) -> String {
    Timestamp::from_second(seconds).unwrap_or_default().to_string()
}

/// The time since then, in its largest unit: `3 minutes`.
pub fn since(seconds: i64) -> String {
    let elapsed = (Timestamp::now().as_second() - seconds).max(0);
    let units = [
        (365 * DAY, "year"),
        (30 * DAY, "month"),
        (7 * DAY, "week"),
        (DAY, "day"),
        (3600, "hour"),
        (60, "minute"),
    ];
    let (length, unit) = units.into_iter().find(|(length, _)| elapsed >= *length).unwrap_or((1, "second"));
    counted((elapsed / length).unsigned_abs(), unit)
}

/// For the time in an image's configuration, which may be missing or malformed.
pub fn age(rfc_3339: Option<&str>) -> String {
    let time = rfc_3339.and_then(|text| text.parse::<Timestamp>().ok());
    time.map_or("N/A".into(), |time| format!("{} ago", since(time.as_second())))
}

/// As Docker's templates give it.
pub fn in_listing(seconds: i64) -> String {
    Timestamp::from_second(seconds).unwrap_or_default().strftime("%F %T +0000 UTC").to_string()
}
