//! Lists of hosts, as NO_PROXY and the insecure registries give them.

use std::net::IpAddr;

/// Comma-separated `*`, names, addresses and CIDR ranges; names and addresses may have a port.
#[derive(Clone, Debug, Default)]
pub(crate) struct HostList(Vec<Pattern>);

#[derive(Clone, Debug)]
enum Pattern {
    Any,
    Range { network: IpAddr, bits: u32 },
    Host { name: String, port: Option<u16> },
    Subdomains { dotted_name: String, port: Option<u16> },
}

impl HostList {
    /// A bare name means that host alone; `.name` and `*.name` mean its subdomains.
    pub(crate) fn parse(list: &str) -> Self {
        Self(list.split([',', ' ']).filter(|item| !item.is_empty()).map(Pattern::parse).collect())
    }

    pub(crate) fn add(&mut self, item: &str) {
        self.0.push(Pattern::parse(item));
    }

    /// NO_PROXY's rule: a bare name covers its subdomains too.
    pub(crate) fn with_subdomains(mut self) -> Self {
        for pattern in self.0.clone() {
            if let Pattern::Host { name, port } = pattern {
                self.0.push(Pattern::Subdomains { dotted_name: format!(".{name}"), port });
            }
        }
        self
    }

    pub(crate) fn contains(&self, host: &str, port: u16) -> bool {
        let host = unbracket(host).to_ascii_lowercase();
        let port_fits = |wanted: &Option<u16>| wanted.is_none_or(|wanted| wanted == port);
        self.0.iter().any(|pattern| match pattern {
            Pattern::Any => true,
            Pattern::Range { network, bits } => host.parse().is_ok_and(|ip| in_range(ip, *network, *bits)),
            Pattern::Host { name, port } => *name == host && port_fits(port),
            Pattern::Subdomains { dotted_name, port } => host.ends_with(dotted_name) && port_fits(port),
        })
    }
}

impl Pattern {
    fn parse(item: &str) -> Self {
        let item = item.trim().to_ascii_lowercase();
        let item = item.split_once("://").map_or(item.as_str(), |(_, rest)| rest).trim_end_matches('/');
        if item == "*" {
            return Self::Any;
        }
        if let Some((network, bits)) = item.split_once('/')
            && let (Ok(network), Ok(bits)) = (network.parse(), bits.parse())
        {
            return Self::Range { network, bits };
        }
        let (name, port) = match item.rsplit_once(':').map(|(name, port)| (name, port.parse().ok())) {
            Some((name, Some(port))) if item.parse::<IpAddr>().is_err() => (name, Some(port)),
            _ => (item, None),
        };
        match unbracket(name).trim_start_matches('*') {
            name if name.starts_with('.') => Self::Subdomains { dotted_name: name.into(), port },
            name => Self::Host { name: name.into(), port },
        }
    }
}

fn in_range(address: IpAddr, network: IpAddr, bits: u32) -> bool {
    match (address, network) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
        _ => false,
    }
}

pub(crate) fn unbracket(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

/// Judged by the name alone: what DNS says of another name can change between two requests.
pub(crate) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || unbracket(host).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_names_ports_and_ranges() {
        let list = HostList::parse("A.example:5000, .b.example,10.1.0.0/16,[fd00::1]:443,http://c.example/");
        for (host, port) in [
            ("a.example", 5000),
            ("x.b.example", 1),
            ("10.1.200.3", 1),
            ("[fd00::1]", 443),
            ("C.example", 80),
        ] {
            assert!(list.contains(host, port), "{host}");
        }
        for (host, port) in [("a.example", 443), ("x.a.example", 5000), ("b.example", 1), ("10.2.0.1", 1)] {
            assert!(!list.contains(host, port), "{host}");
        }
        assert!(list.with_subdomains().contains("x.a.example", 5000));
    }

    #[test]
    fn only_literal_loopback_counts() {
        assert!(["localhost", "127.0.0.2", "[::1]"].into_iter().all(is_loopback));
        assert!(!["127.0.0.1.example", "localhost.example", "10.0.0.1"].into_iter().any(is_loopback));
    }
}
