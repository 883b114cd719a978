//! Ports of the host that lead into a container. pasta carries TCP. UDP is relayed here, because Debian 12's pasta
//! loses the replies to a local client wherever the host's port is the higher one.

use std::fmt;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Clients of UDP ports whose replies are waited for. A new one displaces the one that has been quiet longest.
const MAX_FLOWS: usize = 512;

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
                rustix::net::listen(&socket, 0)?;
            }
            self.host = rustix::net::getsockname(&socket)?.try_into()?;
            io::Result::Ok(socket)
        };
        bind().map_err(|error| Error::setup(format_args!("publish the port {wanted}/{protocol}"), error))
    }
}

/// The host's sockets, each with the container's port behind it.
pub(crate) struct UdpRelay(Vec<(UdpSocket, u16)>);

struct Flow {
    /// Its position in the relay.
    port: usize,
    client: SocketAddr,
    inside: UdpSocket,
}

impl UdpRelay {
    /// Call it in the host's network. `None` if no port is for UDP.
    pub(crate) fn bind(ports: &[Port]) -> Result<Option<Self>> {
        let udp = ports.iter().copied().filter(|port| port.protocol == Protocol::Udp);
        let sockets: Vec<_> =
            udp.map(|mut port| Ok((port.bind()?.into(), port.container))).collect::<Result<_>>()?;
        Ok((!sockets.is_empty()).then_some(Self(sockets)))
    }

    /// Call it in the network of the container, whose address is given. What cannot be passed on is dropped, as
    /// UDP allows.
    pub(crate) fn serve(&self, address: IpAddr) -> io::Result<()> {
        let (mut flows, mut buffer) = (Vec::<Flow>::new(), vec![0; 1 << 16]);
        loop {
            let sockets =
                self.0.iter().map(|(socket, _)| socket).chain(flows.iter().map(|flow| &flow.inside));
            let mut polled: Vec<_> = sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
            rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
            let ready: Vec<bool> = polled.iter().map(|socket| !socket.revents().is_empty()).collect();
            for (flow, _) in flows.iter().zip(&ready[self.0.len()..]).filter(|(_, is_ready)| **is_ready) {
                if let Ok(count) = flow.inside.recv(&mut buffer) {
                    let _ = self.0[flow.port].0.send_to(&buffer[..count], flow.client);
                }
            }
            for (port, (outside, number)) in self.0.iter().enumerate().filter(|(port, _)| ready[*port]) {
                let Ok((count, client)) = outside.recv_from(&mut buffer) else { continue };
                let flow = match flows.iter().position(|flow| (flow.port, flow.client) == (port, client)) {
                    Some(known) => Ok(flows.remove(known)),
                    None => connect(address, *number).map(|inside| Flow { port, client, inside }),
                };
                if let Ok(flow) = flow {
                    let _ = flow.inside.send(&buffer[..count]);
                    flows.push(flow);
                    flows.drain(..flows.len().saturating_sub(MAX_FLOWS));
                }
            }
        }
    }
}

fn connect(address: IpAddr, port: u16) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind((address, 0))?;
    socket.connect((address, port))?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}
