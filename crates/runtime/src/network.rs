//! Which way a container has to the outside, and its name servers.

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::path::Path;

use overply_sys::interfaces::{self, TUN_DEVICE};
use rustix::thread::CapabilitySet;

use crate::error::{Context, Error, Result};
use crate::pasta::{DNS_V4, DNS_V6, Pasta};
use crate::ports::Port;
use crate::spec::Network;
use crate::tap::IPV4;

/// What a container's network is on this host.
pub enum Uplink {
    Host,
    /// That of the container in which we run, which lacks what pasta needs.
    OuterContainer {
        obstacle: String,
    },
    /// Only a loopback interface.
    None,
    Pasta(Pasta),
}

impl Uplink {
    pub fn choose(network: Network) -> Result<Self> {
        Self::publishing(network, &[])
    }

    /// Ports need pasta, even where a container could do without.
    pub(crate) fn publishing(network: Network, ports: &[Port]) -> Result<Self> {
        let refusal = if ports.is_empty() { Error::NoNetwork } else { Error::NoPorts };
        match network {
            Network::Host => return Ok(Self::Host),
            Network::None => return Ok(Self::None),
            Network::Private => {}
        }
        let obstacle = match obstacle() {
            Some(obstacle) if ports.is_empty() && is_in_container() => {
                return Ok(Self::OuterContainer { obstacle });
            }
            other => other,
        };
        let ipv4 = routed_interface("route", |fields| fields.first().filter(|name| **name != "Iface"));
        // Every interface has routes for its own link, so only a default route counts.
        let ipv6 =
            routed_interface("ipv6_route", |fields| fields.last().filter(|_| fields.get(1) == Some(&"00")));
        let loopback = (!ports.is_empty()).then(|| "lo".to_owned());
        let Some(template) = ipv6.clone().or(ipv4.clone()).or(loopback) else { return Ok(Self::None) };
        if let Some(obstacle) = obstacle {
            return Err(refusal(obstacle));
        }
        let program =
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin".into()))
                .map(|directory| directory.join("pasta"))
                .find(|program| program.is_absolute() && program.is_file())
                .ok_or_else(|| refusal("pasta is not installed (it is in the package passt)".into()))?;
        let has_ipv6 = ipv6.is_some() || resolves_only_over_ipv6();
        Ok(Self::Pasta(Pasta { program, template, has_ipv4: ipv4.is_some() || !ports.is_empty(), has_ipv6 }))
    }

    pub(crate) fn is_shared(&self) -> bool {
        matches!(self, Self::Host | Self::OuterContainer { .. })
    }

    /// The container's `/etc/resolv.conf`.
    pub(crate) fn resolv_conf(&self) -> String {
        match self {
            Self::None => String::new(),
            Self::Pasta(_) => with_forwarders(&read_host_file("/etc/resolv.conf")),
            Self::Host | Self::OuterContainer { .. } => read_host_file("/etc/resolv.conf"),
        }
    }

    /// What `host-gateway` stands for.
    pub(crate) fn host_address(&self) -> IpAddr {
        // Connecting a UDP socket sends nothing: it only picks the address that the host sends from.
        let outward = || {
            UdpSocket::bind("0.0.0.0:0").and_then(|socket| {
                socket.connect((IPV4.gateway, 9))?;
                socket.local_addr()
            })
        };
        match self {
            Self::Pasta(_) if let Ok(address) = outward() => address.ip(),
            _ => Ipv4Addr::LOCALHOST.into(),
        }
    }
}

/// Sets up the new network namespace that this process is in.
pub(crate) fn prepare_namespace() -> Result<()> {
    interfaces::raise_loopback().cannot("bring up the loopback interface")?;
    // As under Docker, any user may open any port, and ping. An outer container may forbid the settings,
    // and a user namespace takes only the groups that it maps.
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    let groups = overply_sys::user_namespace::IdKind::Group.mapped().into_iter().map(|range| range.end);
    let last = groups.max().unwrap_or(1).min(1 << 31) - 1;
    let _ = fs::write("/proc/sys/net/ipv4/ping_group_range", format!("0 {last}"));
    Ok(())
}

/// Why pasta could not work here, even if it is installed.
fn obstacle() -> Option<String> {
    if let Err(error) = File::options().read(true).write(true).open(TUN_DEVICE) {
        return Some(format!("pasta needs to read and write {TUN_DEVICE}: {error}"));
    }
    let lacks =
        rustix::thread::capabilities(None).is_ok_and(|own| !own.effective.contains(CapabilitySet::NET_ADMIN));
    lacks.then(|| "pasta needs CAP_NET_ADMIN".into())
}

/// The marks of Docker, Podman and CRI-O, systemd's container managers, and Kubernetes.
fn is_in_container() -> bool {
    ["/.dockerenv", "/run/.containerenv", "/run/host/container-manager"]
        .iter()
        .any(|path| Path::new(path).exists())
        || CONTAINER_VARIABLES.iter().any(|name| std::env::var_os(name).is_some())
}

const CONTAINER_VARIABLES: [&str; 2] = ["container", "KUBERNETES_SERVICE_HOST"];

/// The variables that `Uplink::choose` reads, for a process that is given no others.
pub(crate) fn environment() -> impl Iterator<Item = (&'static str, std::ffi::OsString)> {
    CONTAINER_VARIABLES.into_iter().chain(["PATH"]).filter_map(|name| Some((name, std::env::var_os(name)?)))
}

/// The first interface that a route in one of the kernel's tables leads out of.
fn routed_interface(
    table: &str,
    interface: impl for<'a> Fn(&'a [&'a str]) -> Option<&'a &'a str>,
) -> Option<String> {
    read_host_file(&format!("/proc/thread-self/net/{table}")).lines().find_map(|line| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        interface(&fields).filter(|name| !["lo", "*"].contains(name)).map(|name| name.to_string())
    })
}

/// Empty if it is missing.
pub(crate) fn read_host_file(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn name_server(line: &str) -> Option<IpAddr> {
    line.strip_prefix("nameserver")?.split_whitespace().next()?.split('%').next()?.parse().ok()
}

fn resolves_only_over_ipv6() -> bool {
    let servers: Vec<IpAddr> = read_host_file("/etc/resolv.conf").lines().filter_map(name_server).collect();
    !servers.is_empty() && servers.iter().all(IpAddr::is_ipv6)
}

/// Replaces the name servers that only the host can reach.
fn with_forwarders(resolv_conf: &str) -> String {
    let edit = |line: &str| match name_server(line) {
        Some(IpAddr::V4(server)) if server.is_loopback() => format!("nameserver {DNS_V4}\n"),
        Some(IpAddr::V6(server)) if server.is_loopback() || server.is_unicast_link_local() => {
            format!("nameserver {DNS_V6}\n")
        }
        _ => format!("{line}\n"),
    };
    resolv_conf.lines().map(edit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_servers_that_are_local_to_the_host_change() {
        let host = "# nameserver 127.0.0.1\nnameserver 127.0.0.53\nnameserver 192.0.2.9\nnameserver fe80::1%eth0\noptions edns0";
        assert_eq!(
            with_forwarders(host),
            "# nameserver 127.0.0.1\nnameserver 169.254.1.1\nnameserver 192.0.2.9\nnameserver fd00:2::53\noptions edns0\n"
        );
    }
}
