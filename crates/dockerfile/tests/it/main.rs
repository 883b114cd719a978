//! The language through its public interface.
#![allow(clippy::unwrap_used, clippy::panic)]

mod expand;
mod parse;
mod patterns;
