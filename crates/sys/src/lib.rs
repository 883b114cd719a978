//! Linux system calls behind safe functions. The only crate with `unsafe`.
#![allow(unsafe_code)]

pub mod byte_lock;
pub mod extents;
pub mod interfaces;
pub mod isolation;
pub mod loop_device;
pub mod mapping;
pub mod memory;
pub mod name_service;
pub mod outside;
pub mod own_mount;
pub mod process;
mod root_namespace;
pub mod seccomp;
pub mod user_namespace;
pub mod writers;
pub mod xattr;
