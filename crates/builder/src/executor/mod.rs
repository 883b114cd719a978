//! The contract between the builder and whatever runs the command of a RUN.
//!
//! The builder does everything else: keys, the cache, COPY, the working directory, and finding what each
//! mount shows. So an executor need not mount anything, if it has another way to give the same view.

mod console;
mod ssh;

use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use overply_disk::OrDiskError;
use overply_plan::{MountOwner, Network, RunOp};
use overply_runtime::{Cancel, Limits};
use overply_store::{Snapshot, Store};
use overply_tree::{Effect, Observations, TreePath};

pub use self::console::Console;
pub(crate) use self::ssh::AgentRelay;
use crate::Result;

/// Called from several threads, for several builds.
pub trait Executor: Send + Sync {
    /// What this executor adds to the cache key of `op`. With `None`, it shares results with all others.
    fn key_part(&self, store: &Store, op: &RunOp) -> Option<&'static str>;

    /// Whether a command takes over this process's root, so that the build may do nothing else meanwhile.
    fn takes_over_the_root(&self) -> bool {
        false
    }

    /// The mount points that shape a result which [`Ran::is_peculiar`].
    fn volumes(&self) -> &[PathBuf] {
        &[]
    }

    /// Why it cannot observe all that a command reads, or `None` if it can.
    fn obstacle_to_observing(&self, _store: &Store) -> Result<Option<String>> {
        Ok(Some(ONLY_FUSE_OBSERVES.into()))
    }

    /// Runs `process` on the files of `parent`. A command that fails gives [`Console::failure`].
    fn run(
        &self,
        store: &Store,
        parent: &Snapshot,
        process: &Process<'_>,
        console: &mut Console<'_>,
        cancel: &Cancel,
    ) -> Result<Ran>;
}

pub(crate) const ONLY_FUSE_OBSERVES: &str = "only the fuse engine can observe what a step reads";

/// BuildKit's, because some programs write the name into what they build.
pub(crate) const DEFAULT_HOSTNAME: &str = "buildkitsandbox";

pub struct Ran {
    /// It has nothing of the mounts.
    pub snapshot: Snapshot,
    /// What was done to reach it.
    pub effects: Vec<Effect>,
    /// Whether a mounted layer would have given other files. Only an executor that takes over the root is
    /// served such a result from a cache.
    pub is_peculiar: bool,
    /// If they were asked for.
    pub observations: Option<Observations>,
}

impl From<(Snapshot, Vec<Effect>)> for Ran {
    fn from((snapshot, effects): (Snapshot, Vec<Effect>)) -> Self {
        Self { snapshot, effects, is_peculiar: false, observations: None }
    }
}

pub struct Process<'a> {
    pub argv: &'a [String],
    /// `NAME=VALUE`; the last of a name wins. It may hold secrets.
    pub env: Vec<String>,
    /// It exists in the parent, or is the target of a mount.
    pub cwd: &'a str,
    /// As USER gave it; empty for root.
    pub user: &'a str,
    pub network: Network,
    pub hostname: &'a str,
    pub extra_hosts: &'a [(String, Option<IpAddr>)],
    pub limits: &'a Limits,
    pub mounts: Vec<Mount<'a>>,
    /// Whether [`Ran::observations`] are wanted.
    pub is_observed: bool,
}

pub struct Mount<'a> {
    pub source: MountSource<'a>,
    /// Clean and absolute.
    pub target: &'a str,
    pub read_only: bool,
}

pub enum MountSource<'a> {
    /// A file or a directory, whose path leads through no symlink. What is written is thrown away.
    Snapshot { snapshot: &'a Snapshot, path: &'a TreePath },
    /// A directory of the host. What is written stays.
    Cache(PathBuf),
    /// An empty directory, with its limit in bytes.
    Tmpfs { size: Option<u64> },
    /// A secret or a script, which must not reach a disk.
    File { content: &'a [u8], owner: MountOwner },
    /// A socket that leads to an SSH agent's.
    Agent { socket: &'a Path, owner: MountOwner },
}

pub(crate) fn hand_over(path: &Path, owner: MountOwner) -> Result<()> {
    std::os::unix::fs::chown(path, Some(owner.uid), Some(owner.gid))
        .and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(owner.mode)))
        .or_cannot("give a mount to", format_args!("{}:{}", owner.uid, owner.gid))?;
    Ok(())
}
