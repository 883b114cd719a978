//! The socket between the caller and the processes around the container.
//!
//! Down go a `Request`, then one byte per signal. Up come the terminal's descriptor, if there is one,
//! [`STARTED`], and `Report`s, of which the first failure counts. A joiner is first sent the two pipes for output.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::spec::{Exit, Spec};

/// The `argv[0]` that makes our binary a helper.
pub(crate) const HELPER_NAME: &str = "overply-container";
/// The same for a command that gets no container.
pub(crate) const BARE_HELPER_NAME: &str = "overply-step";
pub(crate) const JOINER_NAME: &str = "overply-exec";
/// The command has started, unless a report came first. A container's first process comes with it, as a pidfd.
/// Between reports it is only white space.
pub(crate) const STARTED: u8 = b'\n';
/// What libcontainer sends with a terminal.
pub(crate) const TERMINAL: &[u8] = b"/dev/ptmx";

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub spec: Spec,
    /// Rows and columns of the terminal to allocate.
    pub terminal: Option<(u16, u16)>,
    /// The soft limit on open files that the caller started with.
    pub open_files: Option<u64>,
    /// For a joiner: the command has no input or output, and outlives the caller.
    pub is_detached: bool,
}

pub(crate) type Report = Result<Exit>;

pub(crate) fn send_request(
    mut socket: &UnixStream,
    request: &Request,
    stdin: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let body = serde_json::to_vec(request)?;
    send(socket, &body.len().to_ne_bytes(), stdin)?;
    socket.write_all(&body)
}

pub(crate) fn receive_request(mut socket: &UnixStream) -> io::Result<(Request, Option<OwnedFd>)> {
    let mut length = [0; size_of::<usize>()];
    let (_, stdin) = receive(socket, &mut length)?;
    let mut body = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, stdin))
}

/// Sends a few bytes, and a descriptor with them.
pub(crate) fn send(socket: &UnixStream, bytes: &[u8], descriptor: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        ancillary.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut ancillary, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Reads bytes, and the descriptor that came with them.
pub(crate) fn receive(socket: &UnixStream, buffer: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let message = rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)
    })?;
    let descriptor = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((message.bytes, descriptor))
}

/// Sends a report, unless the caller is gone.
pub(crate) fn send_report(socket: &UnixStream, report: &Report) {
    if let Ok(bytes) = serde_json::to_vec(report) {
        let _ = rustix::net::send(socket, &bytes, SendFlags::NOSIGNAL);
    }
}

pub(crate) fn parse_reports(bytes: &[u8]) -> Option<Report> {
    let reports = serde_json::Deserializer::from_slice(bytes).into_iter::<Report>();
    reports.map_while(std::result::Result::ok).reduce(|first, later| first.and(later))
}
