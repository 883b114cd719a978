//! Random histories of trees, in memory. The store's tests unpack such layers with an independent tool.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod history;
mod layers;
mod stored;
