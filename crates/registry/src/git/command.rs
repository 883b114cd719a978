//! Running the host's git on one repository. The user's settings decide how a server is reached, and
//! nothing about the files.

use std::path::Path;
use std::process::Command;

use overply_sys::outside;
use overply_text::{redact_url, redact_urls};

use super::login::{GitSecret, Login};
use crate::error::{Error, Result, quote_foreign};

/// How the keys start that are taken from the user's configuration.
const CONNECTION_CONFIG: [&str; 8] = [
    "credential.",
    "http.",
    "url.",
    "ssh.",
    "protocol.version",
    "core.sshcommand",
    "core.askpass",
    "core.gitproxy",
];

/// How the variables start that name another repository, shape a new one or add to git's output. Others
/// stay, because credential helpers read any name that they like.
const FOREIGN_VARIABLES: [&str; 17] = [
    "GIT_ALTERNATE_",
    "GIT_ATTR_",
    "GIT_CEILING_",
    "GIT_COMMON_DIR",
    "GIT_CURL_VERBOSE",
    "GIT_DEFAULT_",
    "GIT_DIR",
    "GIT_GRAFT_",
    "GIT_INDEX_",
    "GIT_NAMESPACE",
    "GIT_OBJECT_",
    "GIT_QUARANTINE_",
    "GIT_REPLACE_",
    "GIT_SHALLOW_",
    "GIT_TEST_",
    "GIT_TRACE",
    "GIT_WORK_TREE",
];

const FIXED_VARIABLES: [(&str, &str); 8] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_TEMPLATE_DIR", ""),
    // Neither a Dockerfile nor a submodule may read the host's repositories or name a program to run.
    ("GIT_ALLOW_PROTOCOL", "git:http:https:ssh"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_HTTP_LOW_SPEED_LIMIT", "1"),
    ("GIT_HTTP_LOW_SPEED_TIME", "300"),
];

const FIXED_CONFIG: [(&str, &str); 6] = [
    ("core.attributesFile", "/dev/null"),
    ("core.hooksPath", "/dev/null"),
    ("core.logAllRefUpdates", "false"),
    ("core.symlinks", "true"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

pub(super) struct Git {
    /// The remote without its login, fit for messages, command lines and `.git/config`.
    pub(super) remote: String,
    config: Vec<(String, String)>,
    login: Login,
}

impl Git {
    pub(super) fn new(remote: &str, secret: Option<GitSecret<'_>>, agent: Option<&Path>) -> Result<Self> {
        let public = redact_url(remote);
        let mut git =
            Self { login: Login::new(remote, &public, secret)?, remote: public, config: Vec::new() };
        git.login.variables.extend(agent.map(|socket| ("SSH_AUTH_SOCK", socket.to_string_lossy().into())));
        // The remote is named for the user's conditional includes.
        let origin = format!("remote.origin.url={}", git.remote);
        let listing = git.output(
            command(Path::new("/"), &["-c", &origin, "config", "--list", "--null"]).env_remove("GIT_CONFIG"),
        )?;
        let of_user = listing.split('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        let of_user = of_user.filter(|(key, _)| CONNECTION_CONFIG.iter().any(|start| key.starts_with(start)));
        git.config = of_user.chain(FIXED_CONFIG).map(|(key, value)| (key.into(), value.into())).collect();
        Ok(git)
    }

    /// Returns git's output. Callers put `--` before any text of the user's.
    pub(super) fn run(&self, dir: &Path, arguments: &[&str]) -> Result<String> {
        tracing::debug!("git {}", arguments.join(" "));
        let run = |header: &[(String, String)]| {
            let mut command = command(dir, arguments);
            command.env_remove("GIT_CONFIG").env_remove("GIT_CONFIG_PARAMETERS");
            command.envs(FIXED_VARIABLES).envs(self.login.variables.iter().cloned());
            let config: Vec<_> = self.config.iter().chain(&self.login.config).chain(header).collect();
            for (number, (key, value)) in config.iter().enumerate() {
                command.env(format!("GIT_CONFIG_KEY_{number}"), key);
                command.env(format!("GIT_CONFIG_VALUE_{number}"), value);
            }
            self.output(command.env("GIT_CONFIG_COUNT", config.len().to_string()))
        };
        match run(&self.login.header) {
            // The repository has moved, and git would take the header along to any host.
            Err(error) if error.to_string().contains("returned error: 30") => run(&[]),
            outcome => outcome,
        }
    }

    fn output(&self, command: &Command) -> Result<String> {
        let output = outside::output(command, &[]).map_err(|error| {
            self.failure(&format!("it needs the program git, which does not start: {error}"))
        })?;
        if !output.status.success() {
            return Err(self.failure(&redact_urls(&String::from_utf8_lossy(&output.stderr))));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    pub(super) fn failure(&self, problem: &str) -> Error {
        Error::Git { remote: quote_foreign(&self.remote), problem: quote_foreign(problem) }
    }
}

fn command(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.args(arguments).current_dir(dir);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if FOREIGN_VARIABLES.iter().any(|start| text.starts_with(start)) || text.ends_with("_PATHSPECS") {
            command.env_remove(&name);
        }
    }
    command
}
