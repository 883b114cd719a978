//! Docker's `config.json`. Fields that are not ours survive a rewrite.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use serde_json::{Map, Value, json};

use super::secret::Credentials;
use crate::error::{Error, Result};
use crate::settings::{registry_name, server_key};

pub(crate) struct ConfigFile {
    path: PathBuf,
    fields: Map<String, Value>,
}

impl ConfigFile {
    /// A missing file is an empty one.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Self::parse(path, ""),
            other => Self::parse(path, &other.map_err(Error::file(path))?),
        }
    }

    pub(super) fn parse(path: &Path, text: &str) -> Result<Self> {
        let invalid = |problem: String| Error::InvalidFile { path: path.to_owned(), problem };
        let text = text.trim_start_matches('\u{feff}');
        let text = if text.trim().is_empty() { "{}" } else { text };
        match serde_json::from_str(text).map_err(|error| invalid(error.to_string()))? {
            Value::Object(fields) => Ok(Self { path: path.to_owned(), fields }),
            _ => Err(invalid("it is not a JSON object".into())),
        }
    }

    pub(crate) fn current_context(&self) -> Option<String> {
        self.fields.get("currentContext")?.as_str().filter(|name| !name.is_empty()).map(str::to_owned)
    }

    /// Keys may be URLs; the one that Docker would write wins.
    fn entry(&self, table: &str, registry: &str) -> Option<&Value> {
        let table = self.fields.get(table)?.as_object()?;
        let by_host = || table.iter().find(|(key, _)| registry_name(key) == registry).map(|(_, value)| value);
        table.get(server_key(registry)).or_else(by_host)
    }

    /// Those for the daemon at `host`, or else the default ones. As in Docker, fields ignore case.
    pub(super) fn proxies(&self, host: &str) -> Vec<(&'static str, String)> {
        let entry =
            self.fields.get("proxies").and_then(|all| all.get(host).or(all.get("default"))?.as_object());
        let variable = |name: &'static str| {
            let (_, value) =
                entry?.iter().find(|(field, _)| field.eq_ignore_ascii_case(&name.replace('_', "")))?;
            Some((name, value.as_str().filter(|value| !value.is_empty())?.to_owned()))
        };
        ["HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "NO_PROXY", "ALL_PROXY"]
            .into_iter()
            .filter_map(variable)
            .collect()
    }

    pub(super) fn helper_for(&self, registry: &str) -> Option<&str> {
        let name = self.entry("credHelpers", registry).or(self.fields.get("credsStore"))?;
        name.as_str().filter(|name| !name.is_empty())
    }

    pub(super) fn get(&self, registry: &str) -> Result<Option<Credentials>> {
        let Some(entry) = self.entry("auths", registry) else { return Ok(None) };
        let field = |name| entry.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
        if let Some(token) = field("registrytoken") {
            return Ok(Some(Credentials::RegistryToken(token.into())));
        }
        if let Some(token) = field("identitytoken") {
            return Ok(Some(Credentials::IdentityToken(token.into())));
        }
        let pair = match field("auth") {
            Some(encoded) => Some(decode_pair(encoded).ok_or_else(|| Error::InvalidFile {
                path: self.path.clone(),
                problem: format!("the \"auth\" of {registry} is not USER:PASSWORD in base64"),
            })?),
            None => {
                field("username").zip(field("password")).map(|(user, secret)| (user.into(), secret.into()))
            }
        };
        Ok(pair.map(|(username, password)| Credentials::Password { username, password }))
    }

    pub(super) fn insert(&mut self, key: &str, login: Option<(&str, &Credentials)>) {
        let auth = |username: &str, password: &str| STANDARD.encode(format!("{username}:{password}"));
        let entry = match login {
            None => json!({}),
            Some((_, Credentials::Password { username, password })) => {
                json!({"auth": auth(username, password)})
            }
            Some((user, Credentials::IdentityToken(token))) => {
                json!({"auth": auth(user, ""), "identitytoken": token})
            }
            Some((_, Credentials::RegistryToken(token))) => json!({"registrytoken": token}),
        };
        match self.fields.get_mut("auths").and_then(Value::as_object_mut) {
            Some(auths) => auths.insert(key.into(), entry),
            None => self.fields.insert("auths".into(), json!({key: entry})),
        };
    }

    pub(super) fn remove(&mut self, registry: &str) -> bool {
        let Some(auths) = self.fields.get_mut("auths").and_then(Value::as_object_mut) else { return false };
        let before = auths.len();
        auths.retain(|key, _| registry_name(key) != registry);
        auths.len() < before
    }

    /// Replaces the file in one step, with mode 0600. Its owner stays, which matters under sudo.
    pub(super) fn write(&self) -> Result<()> {
        let path = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        let dir = path.parent().unwrap_or(Path::new("."));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(Error::file(dir))?;
        let replace = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(dir)?;
            serde_json::to_writer_pretty(&mut file, &self.fields)?;
            file.write_all(b"\n")?;
            let before = fs::metadata(&path).or_else(|_| fs::metadata(dir))?;
            // Only root can give a file away; for anyone else it is theirs already.
            drop(fchown(file.as_file(), Some(before.uid()), Some(before.gid())));
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        replace().map_err(Error::file(&path))
    }
}

fn decode_pair(encoded: &str) -> Option<(String, String)> {
    let compact: String = encoded.split_whitespace().collect();
    let text = String::from_utf8(STANDARD_NO_PAD.decode(compact.trim_end_matches('=')).ok()?).ok()?;
    let (username, password) = text.split_once(':')?;
    Some((username.into(), password.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<ConfigFile> {
        ConfigFile::parse(Path::new("config.json"), text)
    }

    #[test]
    fn finds_every_form_of_entry() {
        let file = parse(concat!(
            "\u{feff}{\"auths\": {\r\n",
            r#""https://index.docker.io/v1/": {"auth": "bWU6YTpi"},
               "https://A.example/v2/": {"username": "me", "password": "a:b"},
               "b.example": {"auth": "bWU6", "identitytoken": "refresh"}}}"#
        ))
        .unwrap();
        let password = Some(Credentials::Password { username: "me".into(), password: "a:b".into() });
        assert_eq!(file.get("docker.io").unwrap(), password);
        assert_eq!(file.get("a.example").unwrap(), password);
        assert_eq!(file.get("b.example").unwrap(), Some(Credentials::IdentityToken("refresh".into())));
        assert_eq!(file.get("a.example:5000").unwrap(), None);
    }

    #[test]
    fn a_broken_file_is_named_with_its_line() {
        let error = parse("{\n\"auths\": }").err().unwrap().to_string();
        assert!(error.starts_with("config.json") && error.contains("line 2"), "{error}");
    }
}
