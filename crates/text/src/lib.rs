//! Numbers and untrusted text as people read them. Every type honours `{:>10}` and the like.

mod url;

use std::borrow::Cow;
use std::fmt;

use unicode_truncate::UnicodeTruncateStr;

pub use crate::url::{mask_urls, redact_url, redact_urls};

/// A size in decimal units, to three digits: `999 B`, `2.70 MB`, `273 MB`.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut value, mut unit) = (self.0 as f64, "B");
        for larger in ["kB", "MB", "GB", "TB", "PB", "EB"] {
            if value >= 999.5 {
                (value, unit) = (value / 1000.0, larger);
            }
        }
        let decimals = if unit == "B" { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
        f.pad(&format!("{value:.decimals$} {unit}"))
    }
}

impl Bytes {
    /// Like `parse`, but every unit is binary, as in Docker's sizes of memory: `64m` is 64 MiB.
    pub fn parse_binary(text: &str) -> Option<Self> {
        Self::parse_with_base(text, 1024.0)
    }

    /// `base` is for the units without an `i`.
    fn parse_with_base(text: &str, base: f64) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let number = text.trim_end_matches(|c: char| !c.is_ascii_digit());
        let unit = text[number.len()..].trim_start();
        let (prefix, base) = match unit.strip_suffix("ib") {
            Some(prefix) => (prefix, 1024.0),
            None => (unit.strip_suffix('b').unwrap_or(unit), base),
        };
        let (_, power) =
            ["", "k", "m", "g", "t", "p"].into_iter().zip(0..).find(|(known, _)| *known == prefix)?;
        let number = number.parse::<f64>().ok().filter(|number| *number >= 0.0)?;
        Some(Self((number * base.powi(power)).round() as u64))
    }
}

/// Reads `500`, `50MB`, `1.5 g` or `1GiB`, in any letter case. Only the units with an `i` are binary.
impl std::str::FromStr for Bytes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse_with_base(text, 1000.0).ok_or("expected a size such as 500MB or 2GiB")
    }
}

/// A number with its thousands apart: `35,031`.
#[derive(Clone, Copy, Debug)]
pub struct Count(pub u64);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.0.to_string();
        for position in (1..text.len()).rev().skip(2).step_by(3) {
            text.insert(position, ',');
        }
        f.pad(&text)
    }
}

/// A count with its noun, whose plural must be regular: `1 file`, `1,200 files`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Count(count), if count == 1 { "" } else { "s" })
}

/// `text` in at most `columns` columns of a terminal. It ends in `…` if something was left out.
pub fn shortened(text: &str, columns: usize) -> Cow<'_, str> {
    if text.unicode_truncate(columns).0.len() == text.len() {
        return text.into();
    }
    format!("{}…", text.unicode_truncate(columns.saturating_sub(1)).0).into()
}

/// Whether it is a control character or changes the direction of text.
pub fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text that is safe on a terminal: control characters and changes of direction are escaped.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(self.0.len());
        for character in self.0.chars() {
            if steers_terminal(character) {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        f.pad(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers() {
        let sizes =
            [0, 999, 1_000, 2_700_000, 47_123_456, 999_600, u64::MAX].map(|size| Bytes(size).to_string());
        assert_eq!(sizes, ["0 B", "999 B", "1.00 kB", "2.70 MB", "47.1 MB", "1.00 MB", "18.4 EB"]);
        let counts = [0, 999, 1_000, 123_456, 1_234_567].map(|count| Count(count).to_string());
        assert_eq!(counts, ["0", "999", "1,000", "123,456", "1,234,567"]);
        assert_eq!([1, 1200].map(|count| counted(count, "file")), ["1 file", "1,200 files"]);
    }

    #[test]
    fn sizes_are_read_in_decimal_and_binary_units() {
        let read = |text: &str| text.parse().ok().map(|Bytes(size)| size);
        assert_eq!(["0", "7B", "1.5 mb", "2K", "1GiB"].map(read), [0, 7, 1_500_000, 2000, 1 << 30].map(Some));
        assert_eq!(["", "MB", "-1", "1x", "1 2"].map(read), [None; 5]);
        assert_eq!(Bytes::parse_binary("64m").map(|Bytes(size)| size), Some(64 << 20));
    }

    #[test]
    fn text_is_shortened_by_columns() {
        assert_eq!(["abcd", "abcde", "日本語"].map(|text| shortened(text, 4)), ["abcd", "abc…", "日…"]);
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(Printable("é\x1b[2J\n\u{202e}").to_string(), r"é\u{1b}[2J\n\u{202e}");
    }
}
