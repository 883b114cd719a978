//! The builder as a library, with an executor that mounts nothing and starts no process.
#![allow(clippy::unwrap_used, clippy::panic)]

mod contexts;
mod executor;
mod fixture;
mod keys;
mod session;
