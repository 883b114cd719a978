//! Running the host's git on one repository.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::error::{Error, Result, quote_foreign};
use crate::url::redact;

/// Set when we are started from a git hook; they would turn git to the caller's repository.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

/// The user's configuration still gives credentials and proxies, but must not change the files.
const FIXED_CONFIG: [(&str, &str); 8] = [
    ("core.autocrlf", "false"),
    ("core.eol", "lf"),
    ("core.attributesFile", "/dev/null"),
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.logAllRefUpdates", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

pub(super) struct Git {
    /// The remote without its password, fit for messages, command lines and `.git/config`.
    pub(super) remote: String,
    config: Vec<(String, String)>,
}

impl Git {
    pub(super) fn new(remote: &str) -> Self {
        let mut config: Vec<_> = FIXED_CONFIG.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
        let is_http = ["http://", "https://"].iter().any(|scheme| remote.starts_with(scheme));
        let public = if is_http { redact(remote) } else { remote.to_owned() };
        if public != remote {
            let server = |url: &str| url.split('/').take(3).collect::<Vec<_>>().join("/") + "/";
            config.push((format!("url.{}.insteadOf", server(remote)), server(&public)));
        }
        Self { remote: public, config }
    }

    /// Returns git's output. Callers put `--` before any text of the user's.
    pub(super) fn run(&self, dir: &Path, arguments: &[&str]) -> Result<String> {
        tracing::debug!("git {}", arguments.join(" "));
        let mut command = Command::new("git");
        command.args(arguments).current_dir(dir).stdin(Stdio::null());
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        // Neither a Dockerfile nor a submodule may read the host's repositories or name a program to run.
        command.env("GIT_ALLOW_PROTOCOL", "git:http:https:ssh").env("GIT_TERMINAL_PROMPT", "0");
        command.env("GIT_HTTP_LOW_SPEED_LIMIT", "1").env("GIT_HTTP_LOW_SPEED_TIME", "300");
        let mut count: usize =
            std::env::var("GIT_CONFIG_COUNT").ok().and_then(|n| n.parse().ok()).unwrap_or(0);
        for (key, value) in &self.config {
            command
                .env(format!("GIT_CONFIG_KEY_{count}"), key)
                .env(format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        let output = command.env("GIT_CONFIG_COUNT", count.to_string()).output().map_err(|error| {
            self.failure(&format!("it needs the program git, which does not start: {error}"))
        })?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(self.failure(&said.split_whitespace().map(redact).collect::<Vec<_>>().join(" ")));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    pub(super) fn failure(&self, problem: &str) -> Error {
        Error::Git { remote: quote_foreign(&self.remote), problem: quote_foreign(problem) }
    }
}
