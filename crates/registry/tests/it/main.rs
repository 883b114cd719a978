//! The client against a real registry, a real git and a real Docker, and against scripted faults.
#![allow(clippy::unwrap_used)]

mod daemon;
mod download;
mod faults;
mod fixture;
mod git;
mod login;
mod routes;
mod specification;
mod tls;
mod tokens;
mod transfer;
