//! Linux system calls behind safe functions. The only crate with `unsafe`.
#![allow(unsafe_code)]

pub mod process;
