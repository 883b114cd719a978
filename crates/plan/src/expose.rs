//! The ports of EXPOSE.

use std::net::IpAddr;
use std::ops::RangeInclusive;

/// Every `PORT/PROTOCOL` in `[[ADDRESS:]HOST-PORT:]PORT[-PORT][/PROTOCOL]`. The host's side is only checked.
pub(crate) fn ports(text: &str) -> Option<Vec<String>> {
    let mut parts = text.rsplitn(3, ':');
    let container = parts.next()?;
    if let Some(host) = parts.next().filter(|host| !host.is_empty()) {
        range(host)?;
    }
    if let Some(address) = parts.next().filter(|address| !address.is_empty()) {
        address.trim_matches(['[', ']']).parse::<IpAddr>().ok()?;
    }
    let (numbers, protocol) = container.split_once('/').unwrap_or((container, ""));
    let protocol = if protocol.is_empty() { "tcp".to_owned() } else { protocol.to_ascii_lowercase() };
    let numbers = range(numbers).filter(|_| ["tcp", "udp", "sctp"].contains(&protocol.as_str()))?;
    Some(numbers.map(|port| format!("{port}/{protocol}")).collect())
}

fn range(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
}
