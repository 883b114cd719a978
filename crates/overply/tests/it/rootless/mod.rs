//! The `fuse` engine and ordinary users, through the binary.

mod account;
mod builds;
mod mount;
mod network;
