//! The tar format itself: ustar, PAX and GNU headers as bytes. What entries mean is up to `layer`.

mod block;
mod decode;
mod encode;
mod header;
mod sparse;

pub(crate) use block::is_header;
pub(crate) use decode::read_header;
pub(crate) use header::{BLOCK, END, Header, Type, padding};
pub(crate) use sparse::Content;
