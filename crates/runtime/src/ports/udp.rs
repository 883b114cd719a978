//! Passing datagrams between a host's ports and a container.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};

use rustix::event::{PollFd, PollFlags, poll};

/// Clients of UDP ports whose replies are waited for. A new one displaces the one that has been quiet longest.
const MAX_FLOWS: usize = 512;

struct Flow {
    /// Its position in the relay.
    port: usize,
    client: SocketAddr,
    inside: UdpSocket,
}

/// What cannot be passed on is dropped, as UDP allows.
pub(super) fn relay(ports: &[(UdpSocket, u16)], address: IpAddr) -> io::Result<()> {
    let (mut flows, mut buffer) = (Vec::<Flow>::new(), vec![0; 1 << 16]);
    loop {
        let sockets = ports.iter().map(|(socket, _)| socket).chain(flows.iter().map(|flow| &flow.inside));
        let mut polled: Vec<_> = sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        let ready: Vec<bool> = polled.iter().map(|socket| !socket.revents().is_empty()).collect();
        for (flow, _) in flows.iter().zip(&ready[ports.len()..]).filter(|(_, is_ready)| **is_ready) {
            if let Ok(count) = flow.inside.recv(&mut buffer) {
                let _ = ports[flow.port].0.send_to(&buffer[..count], flow.client);
            }
        }
        for (port, (outside, number)) in ports.iter().enumerate().filter(|(port, _)| ready[*port]) {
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

fn connect(address: IpAddr, port: u16) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind((address, 0))?;
    socket.connect((address, port))?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}
