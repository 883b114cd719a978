//! A container's interface to the outside. What the container sends waits in it until pasta reads it.

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{io, panic, thread};

use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use netlink_packet_route::route::{RouteAttribute, RouteHeader, RouteMessage, RouteProtocol, RouteType};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{SocketFlags, SocketType};

pub(crate) const NAME: &str = "eth0";
pub(crate) const MAC_ADDRESS: [u8; 6] = [2, 0, 10, 0, 2, 100];
/// The most that pasta takes.
const MTU: u32 = 65520;
/// For pasta to start and read what an ended container has left.
const DRAIN_PATIENCE: Duration = Duration::from_secs(2);
const DRAIN_POLL: Duration = Duration::from_millis(1);

/// The container's place in one family of addresses.
#[derive(Clone, Copy)]
pub(crate) struct Subnet {
    pub address: IpAddr,
    pub prefix: u8,
    pub gateway: IpAddr,
}

pub(crate) const IPV4: Subnet = Subnet {
    address: IpAddr::V4(Ipv4Addr::new(10, 0, 2, 100)),
    prefix: 24,
    gateway: IpAddr::V4(Ipv4Addr::new(10, 0, 2, 2)),
};
pub(crate) const IPV6: Subnet = Subnet {
    address: IpAddr::V6(Ipv6Addr::new(0xfd00, 2, 0, 0, 0, 0, 0, 0x100)),
    prefix: 64,
    gateway: IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 2)),
};

/// The outer end of the interface.
pub(crate) struct Tap(File);

impl Tap {
    /// It sends nothing by itself.
    pub(crate) fn create(namespace: BorrowedFd<'_>, subnets: &[Subnet]) -> io::Result<Self> {
        let create = || {
            rustix::thread::move_into_link_name_space(namespace, None)?;
            let device = overply_sys::interfaces::create_tap(NAME)?;

            // Where this fails, pasta merely starts sooner.
            let _ = fs::write(format!("/proc/sys/net/ipv6/conf/{NAME}/router_solicitations"), "0");
            configure(subnets).map(|()| Self(device))
        };
        // In a user namespace, a thread cannot come back to the host's network.
        thread::scope(|scope| {
            let creator = thread::Builder::new().spawn_scoped(scope, create)?;
            creator.join().unwrap_or_else(|why| panic::resume_unwind(why))
        })
    }

    /// Waits for a packet from the container, by default without a limit.
    pub(crate) fn has_packet(&self, limit: Option<&Timespec>) -> bool {
        let mut polled = [PollFd::new(&self.0, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut polled, limit)).is_ok_and(|count| count > 0)
    }

    /// A command may send a datagram and end, before pasta is there to pass that on.
    pub(crate) fn wait_until_drained(&self) {
        let start = Instant::now();
        while self.has_packet(Some(&Timespec::default())) && start.elapsed() < DRAIN_PATIENCE {
            thread::sleep(DRAIN_POLL);
        }
        if start.elapsed() >= DRAIN_POLL {
            // pasta may hold what it has just read.
            thread::sleep(10 * DRAIN_POLL);
        }
    }
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn configure(subnets: &[Subnet]) -> io::Result<()> {
    let family = rustix::net::AddressFamily::NETLINK;
    let kernel = rustix::net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let index = rustix::net::netdevice::name_to_index(&kernel, NAME)?;
    let mut link = LinkMessage::default();
    // pasta takes frames for any hardware address, and nobody else is on the link to ask or to tell.
    let flags = LinkFlags::Up | LinkFlags::Noarp;
    (link.header.index, link.header.flags, link.header.change_mask) = (index, flags, flags);
    link.attributes = vec![LinkAttribute::Address(MAC_ADDRESS.into()), LinkAttribute::Mtu(MTU)];
    ask(&kernel, RouteNetlinkMessage::SetLink(link))?;
    for subnet in subnets {
        let family = if subnet.address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        let mut address = AddressMessage::default();
        (address.header.family, address.header.index) = (family, index);
        (address.header.prefix_len, address.header.flags) = (subnet.prefix, AddressHeaderFlags::Nodad);
        address.attributes = vec![AddressAttribute::Local(subnet.address)];
        ask(&kernel, RouteNetlinkMessage::NewAddress(address))?;

        let mut route = RouteMessage::default();
        (route.header.address_family, route.header.table) = (family, RouteHeader::RT_TABLE_MAIN);
        (route.header.kind, route.header.protocol) = (RouteType::Unicast, RouteProtocol::Boot);
        route.attributes = vec![RouteAttribute::Gateway(subnet.gateway.into()), RouteAttribute::Oif(index)];
        ask(&kernel, RouteNetlinkMessage::NewRoute(route))?;
    }
    Ok(())
}

fn ask(kernel: &OwnedFd, request: RouteNetlinkMessage) -> io::Result<()> {
    let mut message = NetlinkMessage::from(request);
    message.header.flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
    message.finalize();
    let mut buffer = [0; 1024];
    message.serialize(&mut buffer);
    rustix::io::write(kernel, &buffer[..message.buffer_len()])?;
    let count = rustix::io::read(kernel, &mut buffer)?;
    let answer = NetlinkMessage::<RouteNetlinkMessage>::deserialize(&buffer[..count]);
    match answer.map_err(io::Error::other)?.payload {
        NetlinkPayload::Error(refusal) if refusal.code.is_some() => Err(refusal.to_io()),
        _ => Ok(()),
    }
}
