//! Which daemon the `docker` command would talk to, and how.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use overply_image::Digest;
use serde_json::Value;

use crate::credentials::ConfigFile;
use crate::error::{Error, Result};
use crate::http::Trust;

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

pub(super) struct Address {
    pub(super) host: String,
    pub(super) tls: Option<Trust>,
    /// The setting that it comes from.
    pub(super) setting: String,
}

impl Address {
    /// In Docker's order: DOCKER_HOST, DOCKER_CONTEXT, `currentContext`, the default socket.
    pub(super) fn find(get: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let default = || PathBuf::from(get("HOME").unwrap_or_default()).join(".docker");
        let dir = get("DOCKER_CONFIG").map_or_else(default, PathBuf::from);
        let context = match (get("DOCKER_HOST"), get("DOCKER_CONTEXT")) {
            (Some(_), _) => None,
            (None, None) => ConfigFile::read(&dir.join("config.json"))?.current_context(),
            (None, context) => context,
        };
        if let Some(name) = context.filter(|name| name != "default") {
            return Self::of_context(&dir.join("contexts"), &name);
        }
        let certificates = get("DOCKER_CERT_PATH").map_or(dir, PathBuf::from);
        Ok(Self {
            host: get("DOCKER_HOST").unwrap_or_else(|| DEFAULT_HOST.into()),
            tls: get("DOCKER_TLS_VERIFY").map(|_| trust_in(&certificates)),
            setting: "DOCKER_HOST".into(),
        })
    }

    fn of_context(contexts: &Path, name: &str) -> Result<Self> {
        let (id, setting) = (Digest::of(name.as_bytes()).hex(), format!("the Docker context {name:?}"));
        let path = contexts.join("meta").join(&id).join("meta.json");
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let problem = format!("it is not in {}", contexts.display());
                return Err(Error::Setting { name: setting, problem });
            }
            other => other.map_err(Error::file(&path))?,
        };
        let invalid = |problem: String| Error::InvalidFile { path: path.clone(), problem };
        let meta: Value = serde_json::from_slice(&text).map_err(|error| invalid(error.to_string()))?;
        let endpoint = &meta["Endpoints"]["docker"];
        let host = endpoint["Host"].as_str().ok_or_else(|| invalid("it names no Docker host".into()))?;
        let mut trust = trust_in(&contexts.join("tls").join(id).join("docker"));
        trust.authorities.retain(|path| path.exists());
        trust.skip_verification = endpoint["SkipTLSVerify"] == true;
        let uses_tls = trust.skip_verification || trust.identity.is_some() || !trust.authorities.is_empty();
        Ok(Self { host: host.into(), tls: uses_tls.then_some(trust), setting })
    }
}

fn trust_in(dir: &Path) -> Trust {
    let identity = Some((dir.join("cert.pem"), dir.join("key.pem"))).filter(|pair| pair.0.exists());
    Trust { authorities: vec![dir.join("ca.pem")], identity, skip_verification: false }
}
