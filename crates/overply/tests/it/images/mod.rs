//! Listing, naming and moving images.

mod archives;
mod build_registry;
mod downloads;
mod fixture;
mod in_container;
mod names;
mod one_thing;
mod registry;
mod registry_faults;
mod registry_quirks;
mod shared_cache;
mod terminal;
mod uploads;
