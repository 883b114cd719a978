//! A client's session: a stream that carries a second HTTP/2 connection, on which we call the client.
//!
//! The methods here block, and are for the threads of builds.

mod caller;
mod layouts;
mod receive;
mod send;
mod session;
pub mod stat;

pub use self::caller::{Caller, Command, Pause};
pub use self::receive::ClientDirectory;
pub use self::session::Client;
