//! The values of `-p`, and finding the host's ports for them.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

use overply_runtime::{Port, Protocol};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Each takes a socket.
const MAX_PORTS: usize = 1000;

/// A port of the container that the host is to lead to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    pub container: u16,
    pub protocol: Protocol,
    /// By default, all of the host's IPv4 addresses.
    pub address: Option<IpAddr>,
    /// The first of them that is free is taken at each start. 0 is any.
    pub host: RangeInclusive<u16>,
}

impl Publication {
    /// Parses `[[ADDRESS:][HOST]:]CONTAINER[/PROTOCOL]`, where each port may be a range.
    pub fn parse(text: &str) -> Result<Vec<Self>> {
        let bad = |reason: &'static str| Error::BadPort { given: text.to_owned(), reason };
        let (rest, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
        let protocol = match protocol.to_ascii_lowercase().as_str() {
            "tcp" | "" => Protocol::Tcp,
            "udp" => Protocol::Udp,
            _ => return Err(bad("the protocols are tcp and udp")),
        };
        let mut parts = rest.rsplitn(3, ':');
        let inside = parts.next().and_then(range).filter(|range| *range.start() > 0);
        let inside = inside.ok_or_else(|| bad("the container's port is not between 1 and 65535"))?;
        let host = parts.next().filter(|host| !host.is_empty()).map_or(Some(0..=0), range);
        let host = host.ok_or_else(|| bad("the host's port is not between 0 and 65535"))?;
        let address = parts.next().filter(|address| !address.is_empty());
        let address = address.map(|address| address.trim_start_matches('[').trim_end_matches(']').parse());
        let address = address.transpose().map_err(|_| bad("the host's address is not an IP address"))?;
        let is_paired = inside.len() > 1 && host != (0..=0);
        if is_paired && inside.len() != host.len() {
            return Err(bad("the two ranges differ in length"));
        }
        let publication = |container: u16| {
            let paired = host.start() + (container - inside.start()) * u16::from(is_paired);
            Self {
                container,
                protocol,
                address,
                host: if is_paired { paired..=paired } else { host.clone() },
            }
        };
        Ok(inside.clone().map(publication).collect())
    }

    /// As in `5432/tcp`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.container, self.protocol)
    }
}

fn range(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
}

/// Ports of the host that were all free a moment ago.
pub(crate) fn choose(publications: &[Publication]) -> Result<Vec<Port>> {
    if publications.len() > MAX_PORTS {
        return Err(Error::TooManyPorts(MAX_PORTS));
    }
    let (mut ports, mut sockets) = (Vec::new(), Vec::new());
    // A port that may be any must not take one that is asked for.
    let (any, fixed): (Vec<_>, Vec<_>) = publications.iter().partition(|it| it.host == (0..=0));
    for Publication { container, protocol, address, host } in fixed.into_iter().chain(any) {
        let address = address.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        let take = |number| {
            let mut port =
                Port { container: *container, protocol: *protocol, host: (address, number).into() };
            port.bind().map(|socket| (port, socket))
        };
        let earlier = (*host.start()..*host.end()).find_map(|number| take(number).ok());
        let (port, socket) = earlier.map_or_else(|| take(*host.end()), Ok)?;
        ports.push(port);
        sockets.push(socket);
    }
    ports.sort();
    Ok(ports)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Vec<String> {
        let describe = |it: Publication| format!("{:?} {:?} {}", it.address, it.host, it.name());
        Publication::parse(text).map_or(Vec::new(), |parsed| parsed.into_iter().map(describe).collect())
    }

    #[test]
    fn reads_dockers_forms() {
        assert_eq!(parse("80"), ["None 0..=0 80/tcp"]);
        assert_eq!(parse("8000-8009:53/UDP"), ["None 8000..=8009 53/udp"]);
        assert_eq!(parse("127.0.0.1::80"), ["Some(127.0.0.1) 0..=0 80/tcp"]);
        assert_eq!(parse("[::1]:90-91:80-81"), ["Some(::1) 90..=90 80/tcp", "Some(::1) 91..=91 81/tcp"]);
        for text in ["", "0", "80:", "65536", "a:80", "host:1:2", "1-3:4-5", "5-4", "80/sctp"] {
            assert!(parse(text).is_empty(), "{text}");
        }
    }
}
