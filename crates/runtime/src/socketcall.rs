//! `socket` for 32-bit x86 programs, whose C library calls it through `socketcall`.
//!
//! That call keeps the address family in memory, where a filter cannot see it, and where another thread could
//! change it after a check. Refusing the call would take the network from all such programs. So the supervisor
//! reads the arguments once, and makes the socket itself.

use std::io;
use std::num::NonZero;
use std::os::fd::AsFd;

use overply_sys::seccomp::{Call, Listener};
use rustix::io::Errno;
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType};
use rustix::thread::{CapabilitySets, capabilities, set_capabilities};

use crate::seccomp::REFUSED_FAMILIES;

/// Gives the new socket's number. The calling thread must be in the container's network namespace.
pub(crate) fn socket(listener: &Listener, call: &Call) -> io::Result<i64> {
    let mut arguments = [[0; 4]; 3];
    call.read(call.data.args[1] & u64::from(u32::MAX), arguments.as_flattened_mut())?;
    let [family, kind, protocol] = arguments.map(u32::from_ne_bytes);
    let family = u16::try_from(family).map_err(|_| Errno::AFNOSUPPORT)?;
    if REFUSED_FAMILIES.contains(&family.into()) {
        return Err(Errno::PERM.into());
    }
    // Raw sockets need a capability, which must be the caller's.
    let own = capabilities(None)?;
    set_capabilities(None, CapabilitySets { effective: capabilities(Some(call.thread))?.effective, ..own })?;
    let protocol = NonZero::new(protocol).map(Protocol::from_raw);
    let socket = rustix::net::socket(AddressFamily::from_raw(family), SocketType::from_raw(kind), protocol);
    set_capabilities(None, own)?;
    listener.give(call, socket?.as_fd(), kind & SocketFlags::CLOEXEC.bits() != 0)
}
