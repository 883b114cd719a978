//! Overply beside a real Docker: its images work there, and it builds what Docker's BuildKit builds.

mod comparison;
mod interop;
mod projects;
mod semantics;
