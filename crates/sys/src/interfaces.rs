//! The interfaces of this thread's network namespace.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use rustix::net::{AddressFamily, SocketType};

use crate::process::check;

pub const TUN_DEVICE: &str = "/dev/net/tun";

pub fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let request = request("lo", libc::IFF_UP);
    // SAFETY: `ifreq` is this request's structure.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) }.into())
        .map(drop)
}

/// Makes a tap interface, and gives its outer end, which never blocks. The interface lasts as long as the
/// namespace: if it went with that end, closing it would take tens of milliseconds.
pub fn create_tap(name: &str) -> io::Result<File> {
    let device = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(TUN_DEVICE)?;
    let mut request = request(name, libc::IFF_TAP | libc::IFF_NO_PI);
    // SAFETY: `ifreq` is the first request's structure, and the second takes a number.
    unsafe {
        check(libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, &raw mut request).into())?;
        check(libc::ioctl(device.as_raw_fd(), libc::TUNSETPERSIST, 1usize).into())?;
    }
    Ok(device)
}

fn request(name: &str, flags: libc::c_int) -> libc::ifreq {
    // SAFETY: it holds only integers and pointers.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (place, byte) in request.ifr_name.iter_mut().zip(name.bytes()) {
        *place = byte as libc::c_char;
    }
    request.ifr_ifru.ifru_flags = flags as libc::c_short;
    request
}
