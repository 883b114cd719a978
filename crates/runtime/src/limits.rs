//! What a container may use.

use std::str::FromStr;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};

/// Whatever is left out is not limited beyond the limits of this process. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub memory: Option<u64>,
    /// Memory and swap together, or -1 for any amount of swap. By default, twice `memory`.
    pub memory_swap: Option<i64>,
    /// Microseconds of processor time in each period.
    pub cpu_quota: Option<u64>,
    /// In microseconds.
    pub cpu_period: Option<u64>,
    /// The weight against other cgroups, whose own is 1024.
    pub cpu_shares: Option<u64>,
    pub pids: Option<u64>,
    /// The last of a name counts.
    pub ulimits: Vec<Ulimit>,
    pub shm_size: Option<u64>,
}

impl Limits {
    pub const DEFAULT_CPU_PERIOD: u64 = 100_000;
    pub const DEFAULT_SHM_SIZE: u64 = 64 << 20;
}

/// A limit of `setrlimit`. `None` is no limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ulimit {
    pub name: String,
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

const RESOURCES: [(&str, Resource); 15] = [
    ("core", Resource::Core),
    ("cpu", Resource::Cpu),
    ("data", Resource::Data),
    ("fsize", Resource::Fsize),
    ("locks", Resource::Locks),
    ("memlock", Resource::Memlock),
    ("msgqueue", Resource::Msgqueue),
    ("nice", Resource::Nice),
    ("nofile", Resource::Nofile),
    ("nproc", Resource::Nproc),
    ("rss", Resource::Rss),
    ("rtprio", Resource::Rtprio),
    ("rttime", Resource::Rttime),
    ("sigpending", Resource::Sigpending),
    ("stack", Resource::Stack),
];

/// Reads `NAME=SOFT[:HARD]`, where -1 is no limit.
impl FromStr for Ulimit {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (name, values) =
            text.split_once('=').ok_or("expected NAME=SOFT[:HARD], as in nofile=1024:4096")?;
        let name = name.to_ascii_lowercase();
        if !RESOURCES.iter().any(|(known, _)| *known == name) {
            return Err(format!("{name:?} is not one of {}", RESOURCES.map(|(name, _)| name).join(", ")));
        }
        let number = |text: &str| match text {
            "-1" => Ok(None),
            _ => text.parse::<u64>().map(Some).map_err(|_| format!("{text:?} is neither a number nor -1")),
        };
        let (soft, hard) = values.split_once(':').unwrap_or((values, values));
        let (soft, hard) = (number(soft)?, number(hard)?);
        if soft.unwrap_or(u64::MAX) > hard.unwrap_or(u64::MAX) {
            return Err("the soft limit is above the hard limit".into());
        }
        Ok(Self { name, soft, hard })
    }
}

/// Sets them for this process, after the soft limit on `open_files`. Raising a hard limit takes a privilege.
pub(crate) fn apply_ulimits(open_files: Option<u64>, ulimits: &[Ulimit]) -> Result<()> {
    if let current @ Some(_) = open_files {
        setrlimit(Resource::Nofile, Rlimit { current, ..getrlimit(Resource::Nofile) })
            .cannot("restore the limit on open files")?;
    }
    for (name, resource) in RESOURCES {
        if let Some(limit) = ulimits.iter().rfind(|limit| limit.name == name) {
            setrlimit(resource, Rlimit { current: limit.soft, maximum: limit.hard })
                .cannot(format_args!("set the ulimit {name}"))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ulimit_has_one_or_two_values() {
        let read = |text: &str| text.parse::<Ulimit>().ok().map(|limit| (limit.soft, limit.hard));
        assert_eq!(read("nofile=5"), Some((Some(5), Some(5))));
        assert_eq!(read("CORE=0:-1"), Some((Some(0), None)));
        assert_eq!(
            ["nofile", "files=1", "core=2:1", "core=-1:1", "core=x", "core=1:2:3"].map(read),
            [None; 6]
        );
    }
}
