//! Listing, naming and moving images.

mod archives;
mod fixture;
mod names;
mod registry;
mod registry_faults;
