//! The filesystem on real mounts.
#![allow(clippy::unwrap_used)]

mod conformance;
mod durability;
mod layers;
mod oracle;
mod posix;
mod stack;
