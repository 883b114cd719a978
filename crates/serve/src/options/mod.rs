//! From the options of the Dockerfile frontend to those of a build.

mod contexts;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use overply_builder::{Attributes, BuildOptions, CacheLocation, LentImages, Parsed, Provenance};
use overply_image::{Digest, Platform};
use overply_plan::Network;
use overply_runtime::Limits;
use serde_json::Value;
use tonic::Status;

use self::contexts::Contexts;
use crate::client::Client;
use crate::failure::refused;
use crate::progress::Progress;
use crate::wire::{Graph, Strings};

/// The options that need a part of BuildKit that we lack.
const UNSUPPORTED: [(&str, &str); 3] =
    [("cgroup-parent", "--cgroup-parent"), ("cpusetcpus", "cpuset-cpus"), ("cpusetmems", "cpuset-mems")];

pub struct Frontend {
    pub name: String,
    pub options: Strings,
    pub inputs: BTreeMap<String, Graph>,
}

/// What the options refer to.
pub struct Supplies {
    pub client: Arc<Client>,
    /// By name, the directories that bake serves to several targets from another session.
    pub directory_clients: BTreeMap<String, Arc<Client>>,
    /// By the id of their solve.
    pub targets: BTreeMap<String, LentImages>,
}

impl Frontend {
    pub fn with_prefix(&self, prefix: &str) -> Strings {
        let options = self.options.iter();
        options
            .filter_map(|(key, value)| Some((key.strip_prefix(prefix)?.to_owned(), value.clone())))
            .collect()
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn number<T: std::str::FromStr>(&self, key: &str) -> Parsed<Option<T>> {
        self.get(key).map(|text| text.parse().map_err(|_| format!("{key} cannot be {text:?}"))).transpose()
    }

    fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        self.get(key).into_iter().flat_map(|list| list.split(','))
    }
}

/// All but the outputs. It fetches the Dockerfile and the ignore files.
pub fn read(
    frontend: &Frontend,
    supplies: &Supplies,
    scratch: &Path,
    progress: &Progress,
) -> Result<BuildOptions, Status> {
    let options = settings(frontend).map_err(refused)?;
    let contexts = Contexts { frontend, supplies, scratch };
    let (context, dockerfile) = contexts.main()?;
    let names =
        ["context", "input:context", "filename", "vcs:localdir:dockerfile"].map(|key| frontend.get(key));
    Ok(BuildOptions {
        context,
        dockerfile,
        // A URL may hold a password.
        project: Digest::of(format!("{:?} {names:?}", supplies.client.shared_key).as_bytes()).hex(),
        contexts: contexts.named()?,
        cache_from: caches(frontend, &supplies.client, progress).map_err(refused)?,
        ..options
    })
}

fn settings(frontend: &Frontend) -> Parsed<BuildOptions> {
    if let Some((_, flag)) = UNSUPPORTED.iter().find(|(key, _)| frontend.get(key).is_some()) {
        return Err(format!("{flag} is not supported"));
    }
    let platforms = frontend.list("platform").map(Platform::parse).collect::<Result<_, _>>();
    let mut provenance = None;
    for (kind, value) in frontend.with_prefix("attest:") {
        let mut attributes = Attributes::parse(&value)?;
        let asked = Provenance::parse(&kind, &mut attributes)?;
        provenance = attributes.finish(asked)?.or(provenance);
    }
    Ok(BuildOptions {
        plan: plan(frontend)?,
        platforms: platforms.map_err(|error| error.to_string())?,
        pull: frontend.get("image-resolve-mode") == Some("pull"),
        no_cache: frontend.options.get("no-cache").is_some_and(String::is_empty),
        no_cache_stages: frontend.list("no-cache").map(str::to_owned).collect(),
        extra_hosts: frontend.list("add-hosts").map(overply_builder::extra_host).collect::<Parsed<_>>()?,
        provenance: provenance
            .map(|provenance| Provenance { vcs: frontend.with_prefix("vcs:"), ..provenance }),
        limits: limits(frontend)?,
        ..BuildOptions::default()
    })
}

fn plan(frontend: &Frontend) -> Parsed<overply_plan::Options> {
    let mut build_args = frontend.with_prefix("build-arg:");
    match (frontend.name.as_str(), frontend.get("source")) {
        ("dockerfile.v0", _) => {}
        // The plan accepts the standard frontend's images, and names any other.
        ("gateway.v0", Some(image)) => drop(build_args.insert("BUILDKIT_SYNTAX".into(), image.into())),
        (other, _) => return Err(format!("the frontend {other:?} is not supported; use dockerfile.v0")),
    }
    for (key, argument) in
        [("hostname", "BUILDKIT_SANDBOX_HOSTNAME"), ("multi-platform", "BUILDKIT_MULTI_PLATFORM")]
    {
        if let Some(value) = frontend.get(key) {
            build_args.entry(argument.into()).or_insert(value.into());
        }
    }
    Ok(overply_plan::Options {
        target: frontend.get("target").map(str::to_owned),
        build_args,
        labels: frontend.with_prefix("label:"),
        network: match frontend.get("force-network-mode") {
            None | Some("sandbox") => Network::Default,
            Some("host") => Network::Host,
            Some("none") => Network::None,
            Some(other) => return Err(format!("the network {other:?} is not supported")),
        },
        ..overply_plan::Options::default()
    })
}

fn limits(frontend: &Frontend) -> Parsed<Limits> {
    let limits = Limits {
        memory: frontend.number("memory")?,
        memory_swap: frontend.number("memswap")?,
        cpu_quota: frontend.number("cpuquota")?,
        cpu_period: frontend.number("cpuperiod")?,
        cpu_shares: frontend.number("cpushares")?,
        shm_size: frontend.number("shm-size")?,
        ulimits: frontend.list("ulimit").map(str::parse).collect::<Parsed<_>>()?,
        ..Limits::default()
    };
    limits.check().map_err(|error| error.to_string())?;
    Ok(limits)
}

fn caches(frontend: &Frontend, client: &Arc<Client>, progress: &Progress) -> Parsed<Vec<CacheLocation>> {
    let listed = serde_json::from_str::<Vec<Value>>(frontend.get("cache-imports").unwrap_or("[]"));
    let mut caches = Vec::new();
    for cache in listed.map_err(|error| format!("cache-imports: {error}"))? {
        let kind = cache["Type"].as_str().unwrap_or_default();
        let attributes = cache["Attrs"].as_object().into_iter().flatten();
        let mut attributes: Attributes =
            attributes.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect();
        if kind != "local" {
            let location = CacheLocation::parse(kind, &mut attributes)?;
            caches.push(attributes.finish(location)?);
            continue;
        }
        // The path is the client's, which has looked the tag up.
        let (path, digest) = (attributes.require("src")?, attributes.require("digest")?);
        match client.layout(&format!("local:{path}"), &path, &digest) {
            Ok(layout) => caches.push(CacheLocation::Sent(layout)),
            Err(error) => progress.warn(&format!("cannot use the cache {path}: {error}")),
        }
    }
    Ok(caches)
}
