//! What Kaniko's flags and variables say about registries.

use std::path::Path;

use overply_image::Reference;
use overply_registry::{Access, Client, Settings, registry_name};

use super::flags::{Flags, variable};
use crate::failure::Failure;

const MIRRORS: &str = "OVERPLY_REGISTRY_MIRRORS";

/// `own` are the destinations and the cache: the flags for pulls do not weaken their registries.
pub fn client(flags: &Flags, own: &[&Reference]) -> Result<Client, Failure> {
    let given = &flags.registries;
    let maps = given.registry_map.iter().flat_map(|map| map.split(';')).filter(|map| !map.is_empty());
    if let Some(map) = maps.clone().find(|map| !map.contains('=')) {
        return Err(Failure::new(format!("--registry-map: expected REGISTRY=MIRROR in place of {map:?}")));
    }
    let mirrors = maps.map(str::to_owned).chain(given.registry_mirror.clone()).chain(variable(MIRRORS));
    let mirrors = Vec::from_iter(mirrors).join(",");
    let moved_config = Path::new(&flags.kaniko_dir).join(".docker");
    let has_moved_config = !flags.kaniko_dir.is_empty() && moved_config.join("config.json").exists();
    let mut settings = Settings::from_variables(|name| match name {
        MIRRORS => Some(mirrors.clone()),
        "DOCKER_CONFIG" if has_moved_config => moved_config.to_str().map(str::to_owned),
        _ => variable(name),
    })?;
    settings.retry_at_least(given.push_retry.max(given.image_download_retry));
    settings.mirrors_only = given.skip_default_registry_fallback;
    settings.tolerates_immutable_tags = given.push_ignore_immutable_tag_errors;
    settings.default_access = Access {
        plain_http: given.insecure_pull,
        skip_verification: given.skip_tls_verify || given.skip_tls_verify_pull,
        ..Access::default()
    };
    let for_pushes =
        Access { plain_http: given.insecure, skip_verification: given.skip_tls_verify, ..Access::default() };
    settings.access.extend(own.iter().map(|name| (registry_name(name.registry()), for_pushes.clone())));

    for host in &given.insecure_registry {
        access(&mut settings, host).plain_http = true;
    }
    for host in &given.skip_tls_verify_registry {
        access(&mut settings, host).skip_verification = true;
    }
    for (host, file) in &given.registry_certificate {
        access(&mut settings, host).authority = Some(file.into());
    }
    for (host, files) in &given.registry_client_cert {
        let malformed = || Failure::new("--registry-client-cert: expected HOST=CERTIFICATE,KEY");
        let (certificate, key) = files.split_once(',').ok_or_else(malformed)?;
        access(&mut settings, host).identity = Some((certificate.into(), key.into()));
    }
    // GitLab sets these in every job.
    if let Some(host) = variable("CI_REGISTRY") {
        access(&mut settings, &host).login =
            variable("CI_REGISTRY_USER").zip(variable("CI_REGISTRY_PASSWORD"));
    }
    Ok(Client::new(settings))
}

fn access<'a>(settings: &'a mut Settings, host: &str) -> &'a mut Access {
    settings.access.entry(registry_name(host)).or_insert_with(|| settings.default_access.clone())
}
