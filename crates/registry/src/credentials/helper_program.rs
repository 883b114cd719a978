//! `docker-credential-NAME` programs, which take their input on stdin.

use std::process::Command;

use overply_sys::outside;
use serde_json::{Value, json};

use super::secret::Credentials;
use crate::error::{Error, Result, quote_foreign};
use crate::settings::Settings;

/// The user name that marks a secret as an identity token.
const TOKEN_USER: &str = "<token>";

pub(super) struct HelperProgram<'a> {
    pub(super) program: String,
    settings: &'a Settings,
}

impl<'a> HelperProgram<'a> {
    pub(super) fn new(settings: &'a Settings, name: &str) -> Result<Self> {
        let helper = Self { program: format!("docker-credential-{name}"), settings };
        if name.contains('/') { Err(helper.failure("its name may not contain a slash")) } else { Ok(helper) }
    }

    pub(super) fn get(&self, server: &str) -> Result<Option<Credentials>> {
        let Some(output) = self.run("get", server)? else { return Ok(None) };
        let answer: Value =
            serde_json::from_slice(&output).map_err(|_| self.failure("its answer is not JSON"))?;
        let field = |name| answer.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
        Ok(match (field("Username"), field("Secret")) {
            (_, secret) if secret.is_empty() => None,
            (username, token) if username == TOKEN_USER => Some(Credentials::IdentityToken(token)),
            (username, password) => Some(Credentials::Password { username, password }),
        })
    }

    pub(super) fn store(&self, server: &str, credentials: &Credentials) -> Result<()> {
        let (username, secret) = match credentials {
            Credentials::Password { username, password } => (username.as_str(), password),
            Credentials::IdentityToken(token) => (TOKEN_USER, token),
            Credentials::RegistryToken(_) => return Err(self.failure("it cannot hold a registry token")),
        };
        let input = json!({"ServerURL": server, "Username": username, "Secret": secret});
        self.run("store", &input.to_string()).map(drop)
    }

    pub(super) fn erase(&self, server: &str) -> Result<bool> {
        Ok(self.run("erase", server)?.is_some())
    }

    /// The helper's output, or `None` if it has nothing for the server.
    fn run(&self, action: &str, input: &str) -> Result<Option<Vec<u8>>> {
        tracing::debug!("{} {action}", self.program);
        let mut command = Command::new(&self.program);
        command.arg(action).envs(self.settings.program_path.iter().map(|path| ("PATH", path)));
        let output = outside::output(&command, input.as_bytes()).map_err(|error| {
            self.failure(&format!("Docker's config names it, but it does not start: {error}"))
        })?;
        if output.status.success() {
            return Ok(Some(output.stdout));
        }
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].join(&b' ')).into_owned();
        if said.contains("credentials not found") {
            return Ok(None);
        }
        Err(self.failure(&format!("{action} failed ({}): {said}", output.status)))
    }

    fn failure(&self, problem: &str) -> Error {
        Error::Helper { program: quote_foreign(&self.program), problem: quote_foreign(problem) }
    }
}
