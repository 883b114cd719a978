//! Passing connections from a host's ports on to a container.

use std::io::{self, BufReader};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use parking_lot::RwLock;
use rustix::event::{PollFd, PollFlags, poll};

const BUFFER_BYTES: usize = 128 << 10;
/// For clients to take what an ended container has left.
const PATIENCE: Duration = Duration::from_secs(2);
/// A client that cannot be accepted, for lack of descriptors, keeps its port ready.
const AFTER_FAILURE: Duration = Duration::from_millis(10);

/// Shared by the connections whose server may still send.
static REPLYING: RwLock<()> = RwLock::new(());

pub(super) fn relay(ports: &[(TcpListener, u16)], address: IpAddr) -> io::Result<()> {
    let mut polled = Vec::from_iter(ports.iter().map(|(socket, _)| PollFd::new(socket, PollFlags::IN)));
    loop {
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        for ((listener, port), _) in ports.iter().zip(&polled).filter(|(_, one)| !one.revents().is_empty()) {
            let server = SocketAddr::new(address, *port);
            let start = |(client, _)| thread::Builder::new().spawn(move || join(&client, server));
            if listener.accept().and_then(start).is_err() {
                thread::sleep(AFTER_FAILURE);
            }
        }
    }
}

/// A server may answer and end, before its answer has been passed on.
pub(crate) fn wait_for_replies() {
    drop(REPLYING.try_write_for(PATIENCE));
}

fn join(client: &TcpStream, server: SocketAddr) -> io::Result<()> {
    let (replying, server) = (REPLYING.read(), &TcpStream::connect(server)?);
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pass(client, server))?;
        let passed = pass(server, client);
        drop(replying);
        passed
    })
}

/// The end of one direction leaves the other open. A failure closes `to`, so that nothing waits to read from it.
fn pass(from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, from);
    let copied = to.set_nodelay(true).and_then(|()| io::copy(&mut input, &mut to));
    to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
}
