//! A union filesystem on FUSE: it serves a [`Tree`](overply_tree::Tree) writable, and gives the changed tree back.
//!
//! Names and metadata live in memory. Written bytes go to one host file, and a file's content is a list of
//! spans over that and its old content, so nothing is ever copied up. A layer's directory holds:
//!
//! ```text
//! pack      the bytes that were written; freed ranges become holes and are used again
//! journal   every change, as records that are replayed on the parent's tree
//! inodes    once sealed: inode numbers and change times, for the layers above
//! sockets   once sealed: the sockets that they inherit, if any
//! ```

mod acl;
mod adapter;
mod attributes;
mod checkpoint;
mod connection;
mod contents;
mod data_file;
mod error;
mod export;
mod host_file;
mod id_view;
mod identity;
mod ino;
mod inode;
mod journal;
mod layer;
mod listing;
mod lower_links;
mod mount;
mod names;
mod observer;
mod pace;
mod record;
mod server;
mod sockets;
mod span;
mod span_list;
mod spans;
mod state;
mod syncing;
mod table;
mod workers;

pub use connection::{Connection, DEVICE};
pub use data_file::DATA_FILE;
pub use error::UnionError;
pub use export::Outcome;
pub use layer::{Durability, Layer};
pub use mount::Mount;
pub use sockets::SOCKETS_FILE;
