//! Ports of the host that lead into a container.
//!
//! They are relayed here, because Debian 12's pasta hands a local TCP client to the container's loopback, which
//! servers such as PostgreSQL trust without a password. It also loses UDP replies to a local client.

mod tcp;
mod udp;

use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::{fmt, io, thread};

use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use serde::{Deserialize, Serialize};

pub(crate) use self::tcp::wait_for_replies;
use crate::error::{Context, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Udp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Tcp { "tcp" } else { "udp" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Port {
    pub container: u16,
    pub protocol: Protocol,
    pub host: SocketAddr,
}

impl Port {
    /// The container's port, as in `5432/tcp`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.container, self.protocol)
    }

    /// Takes the host's port until the socket closes. If its number is 0, it becomes that of a free one.
    pub fn bind(&mut self) -> Result<OwnedFd> {
        let (wanted, protocol) = (self.host, self.protocol);
        let mut bind = || {
            let family = if wanted.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
            let kind = if protocol == Protocol::Tcp { SocketType::STREAM } else { SocketType::DGRAM };
            let socket =
                rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
            if wanted.is_ipv6() {
                sockopt::set_ipv6_v6only(&socket, true)?;
            }
            // The closed connections of an earlier run must not count as a use.
            sockopt::set_socket_reuseaddr(&socket, protocol == Protocol::Tcp)?;
            rustix::net::bind(&socket, &wanted)?;
            if protocol == Protocol::Tcp {
                rustix::net::listen(&socket, libc::SOMAXCONN)?;
            }
            self.host = rustix::net::getsockname(&socket)?.try_into()?;
            io::Result::Ok(socket)
        };
        bind().map_err(|error| Error::setup(format_args!("publish the port {wanted}/{protocol}"), error))
    }
}

/// The host's sockets, each with the container's port behind it.
#[derive(Default)]
pub(crate) struct Published {
    tcp: Vec<(TcpListener, u16)>,
    udp: Vec<(UdpSocket, u16)>,
}

impl Published {
    /// Call it in the host's network.
    pub(crate) fn bind(ports: &[Port]) -> Result<Self> {
        let mut published = Self::default();
        for mut port in ports.iter().copied() {
            match port.protocol {
                Protocol::Tcp => published.tcp.push((port.bind()?.into(), port.container)),
                Protocol::Udp => published.udp.push((port.bind()?.into(), port.container)),
            }
        }
        Ok(published)
    }

    /// Call it in the network of the container, whose address is given.
    pub(crate) fn relay(self, address: IpAddr) -> Result<()> {
        let Self { tcp, udp } = self;
        if !tcp.is_empty() {
            thread::Builder::new().spawn(move || tcp::relay(&tcp, address)).cannot("start a thread")?;
        }
        if !udp.is_empty() {
            thread::Builder::new().spawn(move || udp::relay(&udp, address)).cannot("start a thread")?;
        }
        Ok(())
    }
}
