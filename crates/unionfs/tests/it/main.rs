//! The filesystem on real mounts.
#![allow(clippy::unwrap_used)]

mod acl;
mod conformance;
mod durability;
mod full_disk;
mod identity;
mod layers;
mod oracle;
mod posix;
mod stack;
