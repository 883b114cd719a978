//! Credentials, kept where Docker keeps them, so that one login serves both.

mod config_file;
mod helper_program;
mod secret;

use std::path::{Path, PathBuf};

pub(crate) use self::config_file::ConfigFile;
use self::helper_program::HelperProgram;
pub(crate) use self::secret::Credentials;
use crate::error::{Error, Result};
use crate::settings::{Settings, server_key};

/// Where a login was saved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SavedIn {
    /// In Docker's config file, unencrypted.
    File(PathBuf),
    /// By the credential helper of this name.
    Helper(String),
}

fn config_path(settings: &Settings) -> Result<&Path> {
    settings.docker_config.as_deref().ok_or_else(|| Error::Setting {
        name: "DOCKER_CONFIG".into(),
        problem: "neither it nor HOME is set, so there is no place for credentials".into(),
    })
}

pub(crate) fn find(settings: &Settings, registry: &str) -> Result<Option<Credentials>> {
    if let Some(logins) = &settings.logins {
        let failure = |error: std::io::Error| Error::Setting {
            name: format!("the login to {registry}"),
            problem: error.to_string(),
        };
        return Ok(logins(registry).map_err(failure)?.map(|(username, password)| {
            match username.is_empty() {
                true => Credentials::IdentityToken(password),
                false => Credentials::Password { username, password },
            }
        }));
    }
    let inline = settings.inline_docker_config.as_ref();
    let inline = inline.map(|text| ConfigFile::parse(Path::new("DOCKER_AUTH_CONFIG"), text));
    let on_disk = settings.docker_config.iter().map(|path| ConfigFile::read(path));
    for file in inline.into_iter().chain(on_disk) {
        let file = file?;
        if let Some(name) = file.helper_for(registry)
            && let Some(found) = HelperProgram::new(settings, name)?.get(server_key(registry))?
        {
            return Ok(Some(found));
        }
        if let Some(found) = file.get(registry)? {
            return Ok(Some(found));
        }
    }
    let login = settings.access_to(registry).login.clone();
    Ok(login.map(|(username, password)| Credentials::Password { username, password }))
}

pub(crate) fn save(
    settings: &Settings,
    registry: &str,
    username: &str,
    secret: &Credentials,
) -> Result<SavedIn> {
    let path = config_path(settings)?;
    let mut file = ConfigFile::read(path)?;
    file.remove(registry);
    let place = match file.helper_for(registry).map(str::to_owned) {
        Some(name) => {
            let helper = HelperProgram::new(settings, &name)?;
            helper.store(server_key(registry), secret)?;
            // Docker lists the registries that have a login by their empty entries.
            file.insert(server_key(registry), None);
            SavedIn::Helper(helper.program)
        }
        None => {
            file.insert(server_key(registry), Some((username, secret)));
            SavedIn::File(path.to_owned())
        }
    };
    file.write()?;
    Ok(place)
}

/// Returns whether there was anything to erase.
pub(crate) fn erase(settings: &Settings, registry: &str) -> Result<bool> {
    let mut file = ConfigFile::read(config_path(settings)?)?;
    let in_helper = match file.helper_for(registry) {
        Some(name) => HelperProgram::new(settings, name)?.erase(server_key(registry))?,
        None => false,
    };
    let in_file = file.remove(registry);
    if in_file {
        file.write()?;
    }
    Ok(in_helper || in_file)
}

impl Settings {
    /// The variables that `proxies` in Docker's `config.json` gives to steps and containers.
    pub fn proxy_variables(&self, docker_host: Option<&str>) -> Result<Vec<(&'static str, String)>> {
        let file = self.docker_config.as_deref().map(ConfigFile::read).transpose()?;
        Ok(file
            .map(|file| file.proxies(docker_host.unwrap_or("unix:///var/run/docker.sock")))
            .unwrap_or_default())
    }
}
