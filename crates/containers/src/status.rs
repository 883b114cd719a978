//! What is true of a container for one run. It lies in a file that is never synced, because a crash ends the run.

use std::path::{Path, PathBuf};
use std::{fs, io};

use overply_runtime::Port;
use serde::{Deserialize, Serialize};

use crate::{Container, Containers};

const FILE: &str = "status";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// Of its first process on the host, or 0.
    pub pid: u32,
    pub ports: Vec<Port>,
    pub health: Option<Health>,
}

/// With Docker's names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Health {
    pub status: Verdict,
    pub failing_streak: u32,
    /// The last few.
    pub log: Vec<Probe>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[default]
    Starting,
    Healthy,
    Unhealthy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Probe {
    pub start: String,
    pub end: String,
    /// -1 if it could not be run, or took too long.
    pub exit_code: i32,
    pub output: String,
}

impl Containers<'_> {
    pub fn status(&self, container: &Container) -> Status {
        let bytes = fs::read(self.status_path(&container.id)).unwrap_or_default();
        let mut status: Status = serde_json::from_slice(&bytes).unwrap_or_default();
        if container.started != 0 && container.service.health_command().is_some() {
            status.health.get_or_insert_default();
        }
        if container.is_running() {
            return status;
        }
        let health = status.health.map(|health| Health { status: Verdict::Unhealthy, ..health });
        Status { health, ..Status::default() }
    }

    pub(crate) fn status_path(&self, id: &str) -> PathBuf {
        self.directory(id).join(FILE)
    }
}

impl Status {
    pub(crate) fn save(&self, path: &Path) {
        let draft = path.with_extension("draft");
        let save = || -> io::Result<()> {
            fs::write(&draft, serde_json::to_vec(self)?)?;
            fs::rename(&draft, path)
        };
        if let Err(error) = save() {
            tracing::warn!(%error, "`inspect` shows an earlier state of the container");
        }
    }
}
