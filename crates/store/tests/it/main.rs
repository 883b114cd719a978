//! The store and its engines, on real mounts.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod collection;
mod engines;
mod history;
mod home;
mod operations;
mod oracle;
