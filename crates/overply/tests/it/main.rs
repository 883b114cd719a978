//! The binary, driven as a user drives it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod advice;
mod building;
mod buildx;
mod buildx_words;
mod containers;
mod explain;
mod faults;
mod images;
mod in_place;
mod logging;
mod manual;
mod peers;
mod rootless;
mod sandbox;
