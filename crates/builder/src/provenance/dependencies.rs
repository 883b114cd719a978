//! The images, repositories and downloads that a plan reads, each with the digest that this build found.

use overply_image::{Digest, Platform, Reference};
use overply_images::Images;
use overply_plan::{CopySource, GitUrl, Input, Op, Plan};
use overply_text::redact_url;
use serde_json::{Value, json};

use crate::base_image::BaseImage;
use crate::services::{Fetch, Services};
use crate::sources::{Files, Sources};
use crate::state::State;
use crate::{BuildOptions, ContextLocation, NamedContext, Result};

pub(super) fn of(
    services: &Services,
    options: &BuildOptions,
    sources: &Sources<'_>,
    plan: &Plan,
) -> Result<Vec<Value>> {
    let steps = || plan.stages.iter().flat_map(|stage| &stage.steps);
    let bases = plan.stages.iter().map(|stage| stage.base.into());
    let mut found = Vec::from_iter(remote(services, &options.context));
    let mut seen = std::collections::HashSet::new();
    for input in bases.chain(steps().flat_map(|step| step.op.inputs())).filter(|input| seen.insert(*input)) {
        let Input::Source(id) = input else { continue };
        match (sources.origin(id), sources.named(id)) {
            (NamedContext::Files(location), _) => found.extend(remote(services, location)),
            (origin, Files::Built(State { base: Some(base), .. })) => {
                found.push(image(services, origin, &base)?)
            }
            _ => {}
        }
    }
    for step in steps() {
        let Op::Copy(copy) = &step.op else { continue };
        found.extend(copy.sources.iter().filter_map(|source| match source {
            CopySource::Url { url, checksum, .. } => Some(download(services, url, checksum.clone())),
            CopySource::Git(url) => Some(repository(services, url)),
            _ => None,
        }));
    }
    found.sort_by_cached_key(Value::to_string);
    found.dedup();
    Ok(found)
}

/// `None` for files on this machine.
pub(super) fn remote(services: &Services, location: &ContextLocation) -> Option<Value> {
    match location {
        ContextLocation::Git(url) => Some(repository(services, url)),
        ContextLocation::Url(url) => Some(download(services, url, None)),
        _ => None,
    }
}

fn repository(services: &Services, url: &GitUrl) -> Value {
    let commit = services.fetched.lock().get(&Fetch::git(url)).cloned();
    let digest =
        commit.map(|commit| format!("{}:{commit}", if commit.len() == 64 { "sha256" } else { "sha1" }));
    let subdir = url.subdir.as_ref().map(|subdir| format!(":{subdir}")).unwrap_or_default();
    let uri = format!("{}#{}{subdir}", redact_url(&url.remote), url.reference.as_deref().unwrap_or_default());
    resource(uri.trim_end_matches('#'), digest)
}

fn download(services: &Services, url: &str, checksum: Option<String>) -> Value {
    let digest = checksum.or_else(|| services.fetched.lock().get(&Fetch::Url(url.into())).cloned());
    resource(&redact_url(url), digest)
}

/// An image that was never in a registry has no manifest to name, but it has an ID.
fn image(services: &Services, origin: &NamedContext, base: &BaseImage) -> Result<Value> {
    let manifest = base.image.manifest_bytes.as_deref().map(Digest::of);
    let (uri, digest) = match origin {
        NamedContext::Image(name) => {
            let mut digest = name.digest().or(base.registry_digest());
            if digest.is_none() {
                let known =
                    Images::new(&services.store).names()?.remove(&base.image.id()).unwrap_or_default();
                digest = known.iter().filter(|known| known.name() == name.name()).find_map(Reference::digest);
            }
            (package_url(name, &base.image.config.platform()), digest.or(manifest))
        }
        NamedContext::Lent(_) => ("pkg:generic/target".to_owned(), manifest),
        _ => ("pkg:oci/layout".to_owned(), manifest),
    };
    let mut resource = resource(&uri, digest.map(|digest| digest.to_string()));
    resource["annotations"] = json!({"configDigest": base.image.id()});
    Ok(resource)
}

/// `digest` is `ALGORITHM:HEX`.
fn resource(uri: &str, digest: Option<String>) -> Value {
    match digest.as_deref().and_then(|digest| digest.split_once(':')) {
        Some((algorithm, hex)) => json!({"uri": uri, "digest": {algorithm: hex}}),
        None => json!({"uri": uri}),
    }
}

pub(super) fn package_url(name: &Reference, platform: &Platform) -> String {
    let version = name.tag().map(|tag| format!("@{tag}")).unwrap_or_default();
    let digest = name.digest().map(|digest| format!("digest={digest}&")).unwrap_or_default();
    let (path, platform) =
        (name.familiar_name().replace(':', "%3A"), platform.to_string().replace('/', "%2F"));
    format!("pkg:docker/{path}{version}?{digest}platform={platform}")
}
