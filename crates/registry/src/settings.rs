//! Everything that the environment decides about network access.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use overply_text::redact_url;

use crate::error::{Error, Result};
use crate::hosts::{HostList, is_loopback};
use crate::url::Url;

pub(crate) const DOCKER_HUB: &str = "docker.io";

/// Gives a registry's user and password, or without a user an identity token.
pub(crate) type Logins = dyn Fn(&str) -> std::io::Result<Option<(String, String)>> + Send + Sync;

/// Network settings; `docs/registries.md` describes the variables that they come from.
#[derive(Clone)]
pub struct Settings {
    /// Docker's `config.json`.
    pub(crate) docker_config: Option<PathBuf>,
    /// The same format, inline, as GitLab CI hands it over.
    pub(crate) inline_docker_config: Option<String>,
    /// Takes the place of both.
    pub(crate) logins: Option<Arc<Logins>>,
    /// PATH, for credential helpers.
    pub(crate) program_path: Option<String>,
    pub(crate) certs_dirs: Vec<PathBuf>,
    pub(crate) timeout: Duration,
    pub(crate) retries: u32,
    parallel_transfers: usize,
    pub(crate) insecure: HostList,
    mirrors: Vec<Mirror>,
    http_proxy: Option<(&'static str, String)>,
    https_proxy: Option<(&'static str, String)>,
    no_proxy: HostList,
    /// By [`registry_name`].
    pub access: BTreeMap<String, Access>,
    /// For the registries that `access` does not list.
    pub default_access: Access,
    /// A registry that has mirrors is never asked itself.
    pub mirrors_only: bool,
    /// A registry's refusal to move an immutable tag is only a warning.
    pub tolerates_immutable_tags: bool,
}

/// What a front end's flags say about one registry, on top of the variables.
#[derive(Clone, Default)]
pub struct Access {
    /// If HTTPS fails.
    pub plain_http: bool,
    pub skip_verification: bool,
    pub authority: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// A user and a password, for when Docker's configuration has none.
    pub login: Option<(String, String)>,
}

#[derive(Clone)]
pub(crate) struct Mirror {
    of: String,
    /// The name under which its credentials and certificates are filed.
    pub(crate) name: String,
    pub(crate) url: Url,
}

impl Settings {
    /// Reads the process's environment.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// Reads the variables from `lookup`. An empty one counts as unset.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let get = |name: &str| lookup(name).map(|v| v.trim().to_owned()).filter(|v| !v.is_empty());
        let first = |names: [&'static str; 2]| names.into_iter().find_map(|name| Some((name, get(name)?)));
        let number = |name: &str, default: u32, least: u32, most: u32| match get(name) {
            None => Ok(default),
            Some(text) => text.parse().ok().filter(|n| (least..=most).contains(n)).ok_or(Error::Setting {
                name: name.into(),
                problem: format!("{text:?} is not a whole number from {least} to {most}"),
            }),
        };
        let home = get("HOME").map(PathBuf::from);
        let docker_dir = get("DOCKER_CONFIG").map(PathBuf::from).or(home.as_ref().map(|h| h.join(".docker")));
        let certs_dirs = match get("OVERPLY_CERTS_DIR") {
            Some(dirs) => std::env::split_paths(&dirs).collect(),
            None => [home.map(|h| h.join(".config/docker/certs.d")), Some("/etc/docker/certs.d".into())]
                .into_iter()
                .flatten()
                .collect(),
        };
        Ok(Self {
            docker_config: docker_dir.map(|dir| dir.join("config.json")),
            inline_docker_config: get("DOCKER_AUTH_CONFIG"),
            logins: None,
            program_path: get("PATH"),
            certs_dirs,
            timeout: Duration::from_secs(number("OVERPLY_TIMEOUT", 60, 1, 86_400)?.into()),
            retries: number("OVERPLY_RETRIES", 4, 0, 100)?,
            parallel_transfers: number("OVERPLY_PARALLEL_TRANSFERS", 4, 1, 64)? as usize,
            insecure: HostList::parse(&get("OVERPLY_INSECURE_REGISTRIES").unwrap_or_default()),
            mirrors: parse_mirrors(&get("OVERPLY_REGISTRY_MIRRORS").unwrap_or_default())?,
            http_proxy: first(["HTTP_PROXY", "http_proxy"]),
            https_proxy: first(["HTTPS_PROXY", "https_proxy"]),
            no_proxy: HostList::parse(&first(["NO_PROXY", "no_proxy"]).unwrap_or_default().1)
                .with_subdomains(),
            access: BTreeMap::new(),
            default_access: Access::default(),
            mirrors_only: false,
            tolerates_immutable_tags: false,
        })
    }

    /// How many blobs to move at once.
    pub fn parallel_transfers(&self) -> usize {
        self.parallel_transfers
    }

    /// Raises the number of retries to `least`.
    pub fn retry_at_least(&mut self, least: u32) {
        self.retries = self.retries.max(least);
    }

    pub(crate) fn access_to(&self, registry: &str) -> &Access {
        self.access.get(registry).unwrap_or(&self.default_access)
    }

    pub(crate) fn is_insecure(&self, url: &Url) -> bool {
        self.insecure.contains(url.host(), url.port())
    }

    pub(crate) fn mirrors_of<'a>(&'a self, registry: &'a str) -> impl Iterator<Item = &'a Mirror> {
        self.mirrors.iter().filter(move |mirror| mirror.of.eq_ignore_ascii_case(registry))
    }

    pub(crate) fn proxy_for(&self, url: &Url) -> Result<Option<ureq::Proxy>> {
        let direct = is_loopback(url.host()) || self.no_proxy.contains(url.host(), url.port());
        let chosen = if url.is_https() { &self.https_proxy } else { &self.http_proxy };
        let Some((name, address)) = chosen.as_ref().filter(|_| !direct) else { return Ok(None) };
        match ureq::Proxy::new(address) {
            Ok(proxy)
                if matches!(proxy.protocol(), ureq::ProxyProtocol::Http | ureq::ProxyProtocol::Https) =>
            {
                Ok(Some(proxy))
            }
            // The value may hold a password, so it is not repeated.
            _ => Err(Error::Setting {
                name: (*name).into(),
                problem: "only http:// and https:// proxies are supported".into(),
            }),
        }
    }
}

/// `[REGISTRY=]URL,...`; without a registry, a mirror of Docker Hub.
fn parse_mirrors(list: &str) -> Result<Vec<Mirror>> {
    let parse = |item: &str| {
        let (registry, address) = item.split_once('=').unwrap_or((DOCKER_HUB, item));
        let scheme = if address.contains("://") { "" } else { "https://" };
        let address = format!("{scheme}{address}");
        let url = Url::parse(&address).map_err(|error| Error::Setting {
            name: "OVERPLY_REGISTRY_MIRRORS".into(),
            problem: error.to_string(),
        })?;
        Ok(Mirror { of: registry_name(registry), name: registry_name(&redact_url(&address)), url })
    };
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(parse).collect()
}

/// The `HOST[:PORT]` that a server argument or a key of Docker's config file stands for.
pub fn registry_name(server: &str) -> String {
    let address = server.trim().split_once("://").map_or(server.trim(), |(_, rest)| rest);
    match address.split('/').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.into(),
        host => host.into(),
    }
}

/// The key under which Docker files the credentials for `registry`.
pub(crate) fn server_key(registry: &str) -> &str {
    if registry == DOCKER_HUB { "https://index.docker.io/v1/" } else { registry }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(variables: &[(&str, &str)]) -> Result<Settings> {
        Settings::from_variables(|name| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_owned()))
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        for (name, value) in [("OVERPLY_TIMEOUT", "1m"), ("OVERPLY_REGISTRY_MIRRORS", "ftp://m.example")] {
            assert!(settings(&[(name, value)]).err().unwrap().to_string().starts_with(name));
        }
    }

    #[test]
    fn a_mirror_without_a_registry_serves_docker_hub() {
        let settings =
            settings(&[("OVERPLY_REGISTRY_MIRRORS", "a.example, r.example=http://b.example/r")]).unwrap();
        let mirrors = |registry| settings.mirrors_of(registry).map(|m| m.url.to_string()).collect::<Vec<_>>();
        assert_eq!(mirrors("docker.io"), ["https://a.example/"]);
        assert_eq!(mirrors("r.example"), ["http://b.example/r"]);
    }

    #[test]
    fn the_proxy_follows_the_scheme_and_the_exceptions() {
        let settings = settings(&[("https_proxy", "p.example:3128"), ("NO_PROXY", "in.example")]).unwrap();
        let proxied = |url| settings.proxy_for(&Url::parse(url).unwrap()).unwrap().is_some();
        assert!(proxied("https://out.example"));
        assert!(
            !["http://out.example", "https://a.in.example", "https://localhost"].into_iter().any(proxied)
        );
    }
}
