//! From what steps did to findings.

mod caches;
mod clutter;
mod databases;
mod installs;
mod layers;
mod sources;
mod users;

pub(crate) use caches::package_caches;
pub(crate) use clutter::clutter;
pub(crate) use databases::databases;
pub(crate) use installs::Installs;
pub(crate) use layers::{container_start, layers, unparsed};
pub(crate) use sources::missing_source;
pub(crate) use users::huge_uids;
