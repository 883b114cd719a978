//! What to run, and how it ended.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::limits::Limits;
use crate::ports::Port;
use crate::transfer::Transfer;

/// A process and the container around it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spec {
    /// The mounted root filesystem.
    pub rootfs: PathBuf,
    /// An existing directory of this run's own, for the generated files of `/etc`. The caller removes it.
    pub scratch: PathBuf,
    pub argv: Vec<String>,
    /// `NAME=value`; the last of a name wins. `HOME` and `PATH` are added if missing.
    pub env: Vec<String>,
    /// Created if missing.
    pub cwd: PathBuf,
    /// Docker's `user[:group]`; empty means root.
    pub user: String,
    pub hostname: String,
    /// Whether it gets `/etc/hostname` and `/etc/mtab`, as under `docker run` but not in a build.
    pub like_docker_run: bool,
    pub network: Network,
    /// `None` is the host's own address.
    pub extra_hosts: Vec<(String, Option<IpAddr>)>,
    /// In any order: parents are mounted first.
    pub mounts: Vec<Mount>,
    pub read_only: bool,
    /// For a root on FUSE, which never hears of `sync` and `syncfs`: they then `fsync` the root directory first.
    pub root_misses_syncs: bool,
    /// If pasta fails to start, the command goes on without a way out, and its standard error gets the reason.
    pub outlives_uplink: bool,
    pub limits: Limits,
    /// Only for [`Network::Private`]. Try them with [`Port::bind`] first: pasta may pass over one that is taken.
    pub ports: Vec<Port>,
    /// Whether the command runs below a first process that passes signals on and reaps orphans.
    pub init: bool,
    /// Done in place of `argv`.
    pub transfer: Option<Transfer>,
}

impl Spec {
    /// Runs `argv` as root in `/`, on a network of its own.
    pub fn new(rootfs: impl Into<PathBuf>, scratch: impl Into<PathBuf>, argv: Vec<String>) -> Self {
        Self {
            rootfs: rootfs.into(),
            scratch: scratch.into(),
            argv,
            env: Vec::new(),
            cwd: "/".into(),
            user: String::new(),
            hostname: "overply".into(),
            like_docker_run: false,
            network: Network::Private,
            extra_hosts: Vec::new(),
            mounts: Vec::new(),
            read_only: false,
            root_misses_syncs: false,
            outlives_uplink: false,
            limits: Limits::default(),
            ports: Vec::new(),
            init: false,
            transfer: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// One of its own, with a way out: see `Uplink`.
    #[default]
    #[serde(rename = "default")]
    Private,
    Host,
    /// Only a private loopback interface.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mount {
    /// A host file, directory or socket. Links in `source` are followed on the host.
    Bind { source: PathBuf, target: PathBuf, read_only: bool },
    /// `options` are those of `mount`, such as `size=1024` or `exec`, after `nosuid,nodev,noexec`.
    Tmpfs { target: PathBuf, options: Vec<String> },
}

impl Mount {
    pub fn target(&self) -> &Path {
        match self {
            Self::Bind { target, .. } | Self::Tmpfs { target, .. } => target,
        }
    }
}

/// How the command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(u8),
    Signal(u8),
}

impl Exit {
    /// As a shell reports it: 128 plus the number for a signal.
    pub fn code(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
        }
    }

    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}
