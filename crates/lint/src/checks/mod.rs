//! From what steps did to findings.

mod archives;
mod caches;
mod clutter;
mod databases;
mod installs;
mod layers;
mod removals;
mod shipped_run;
mod sources;
mod users;

pub(crate) use archives::Archives;
pub(crate) use caches::Caches;
pub(crate) use clutter::clutter;
pub(crate) use databases::databases;
pub(crate) use installs::Installs;
pub(crate) use layers::{container_start, layers, other_shell, unparsed};
pub(crate) use removals::Installed;
pub(crate) use shipped_run::ShippedRun;
pub(crate) use sources::missing_source;
pub(crate) use users::huge_uids;
