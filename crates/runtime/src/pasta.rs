//! The program that carries a container's traffic over the host's sockets, which needs no root and changes
//! nothing on the host.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{getegid, geteuid};

use crate::error::{Context, Error, Result};

use crate::tap::{self, IPV4, IPV6, Subnet, Tap};

/// pasta passes queries for these on to the host's first name server of the same family.
pub(crate) const DNS_V4: Ipv4Addr = Ipv4Addr::new(169, 254, 1, 1);
pub(crate) const DNS_V6: Ipv6Addr = Ipv6Addr::new(0xfd00, 2, 0, 0, 0, 0, 0, 0x53);

#[derive(Clone)]
pub struct Pasta {
    pub program: PathBuf,
    /// An interface of the host's. pasta insists on one, but the host's routes decide where traffic goes.
    pub(crate) template: String,
    pub(crate) has_ipv4: bool,
    pub(crate) has_ipv6: bool,
}

impl Pasta {
    pub(crate) fn subnets(&self) -> Vec<Subnet> {
        self.has_ipv4.then_some(IPV4).into_iter().chain(self.has_ipv6.then_some(IPV6)).collect()
    }

    /// Returns once it serves `tap`, which leads into `namespace`. pasta stays behind as a daemon, so the caller
    /// must be in a PID namespace that ends with the container. No other thread may start a program meanwhile.
    pub(crate) fn start(&self, tap: &Tap, namespace: OwnedFd) -> Result<()> {
        let inherited = rustix::io::dup(tap).cannot("copy a descriptor")?;
        let mut command = Command::new(&self.program);
        // Every option here is known to pasta from March 2023, which is Debian 12's, onwards.
        command.args(["--quiet", "--fd", &inherited.as_raw_fd().to_string(), "--interface", &self.template]);
        let mac_address = tap::MAC_ADDRESS.map(|byte| format!("{byte:02x}")).join(":");
        command.args(["--ns-ifname", tap::NAME, "--ns-mac-addr", &mac_address]);
        // By default it forwards every port both ways, and leads the gateway's address to the host's loopback.
        command.args("-t none -u none -T none -U none --no-map-gw".split(' '));
        // By default it copies the host's addresses, which the container could then not reach. Nor need the
        // host's route have a gateway, or its interface a MAC address.
        command.args(["--mac-addr", "02:00:00:00:00:01"]);
        for Subnet { address, prefix, gateway } in self.subnets() {
            command.args(["-a", &address.to_string(), "-g", &gateway.to_string()]);
            if address.is_ipv4() {
                command.args(["-n", &prefix.to_string(), "--dns-forward", &DNS_V4.to_string()]);
            } else {
                command.args(["--dns-forward", &DNS_V6.to_string()]);
            }
        }
        command.args((!self.has_ipv6).then_some("-4")).args((!self.has_ipv4).then_some("-6"));
        // As `nobody` it could not enter the namespace. It closes all other descriptors but the standard three.
        command.args(["--runas", &format!("{}:{}", geteuid().as_raw(), getegid().as_raw())]);
        command.args(["--no-netns-quit", "--netns", "/proc/self/fd/0"]).stdin(namespace);
        let output = command.output().cannot(format_args!("start {:?}", self.program))?;
        if output.status.success() {
            return Ok(());
        }
        let complaints = String::from_utf8_lossy(&output.stderr);
        let last = complaints.lines().rfind(|line| !line.is_empty()).unwrap_or_default();
        Err(Error::NoNetwork(format!("pasta ended with {}: {}", output.status, last.escape_debug())))
    }
}
