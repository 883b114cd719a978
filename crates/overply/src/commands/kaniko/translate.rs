//! The flags of `overply build` that mean the same as Kaniko's.

use std::path::Path;

use overply_image::{Digest, Reference};

use super::flags::{Flags, variable};
use crate::failure::Failure;

/// Kaniko's name for an archive's image that has no destination.
const UNNAMED: &str = "unset-repo/unset-image-name";

pub enum Cache {
    Registry(Reference),
    Directory { path: String, tag: String },
}

impl Cache {
    pub fn of(flags: &Flags) -> Result<Option<Self>, Failure> {
        if !(flags.cache && flags.cache_run_layers) {
            return Ok(None);
        }
        // A build replaces its tag, and different images often share one repository.
        let (first, dockerfile) =
            (flags.destinations.first().map(Reference::name), Path::new(&flags.dockerfile));
        let dockerfile =
            dockerfile.strip_prefix(flags.context.trim_start_matches("dir://")).unwrap_or(dockerfile);
        let image = first.clone().unwrap_or_default();
        let parts = [
            &*image,
            &dockerfile.to_string_lossy(),
            &flags.context_sub_path,
            &flags.target,
            &flags.custom_platform,
        ];
        let tag = format!("overply-{}", &Digest::of(parts.join("\n").as_bytes()).hex()[..16]);
        if let Some(path) = flags.cache_repo.strip_prefix("oci:") {
            return Ok(Some(Self::Directory { path: path.into(), tag }));
        }
        let name = if flags.cache_repo.is_empty() { image + "/cache" } else { flags.cache_repo.clone() };
        let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
        let reference = Reference::parse(&if has_tag { name } else { format!("{name}:{tag}") });
        Ok(Some(Self::Registry(reference.map_err(|error| Failure::from(error).context("--cache-repo"))?)))
    }

    /// `key` is what the flag calls a directory.
    fn attributes(&self, key: &str) -> String {
        match self {
            Self::Registry(reference) => format!("type=registry,ref={reference}"),
            Self::Directory { path, tag } => format!("type=local,\"{key}={path}\",tag={tag}"),
        }
    }
}

/// All but the context and the Dockerfile.
pub fn build_flags(flags: &Flags, cache: Option<&Cache>, wants_digest: bool) -> Vec<String> {
    let mut words = vec!["--pull".to_owned()];
    let mut add =
        |flag: &str, value: &str| words.extend((!value.is_empty()).then(|| format!("--{flag}={value}")));
    for argument in flags.build_arg.iter().filter(|argument| !argument.is_empty()) {
        let from_environment = || format!("{argument}={}", variable(argument).unwrap_or_default());
        add("build-arg", &if argument.contains('=') { argument.clone() } else { from_environment() });
    }
    add("build-arg", if flags.reproducible { "SOURCE_DATE_EPOCH=0" } else { "" });
    add("target", &flags.target);
    add("platform", &flags.custom_platform);
    for (flag, values) in
        [("label", &flags.label), ("secret", &flags.secret), ("annotation", &flags.annotation)]
    {
        values.iter().for_each(|value| add(flag, value));
    }
    let encoding = match flags.compression_level {
        level @ 1.. => format!("compression={},compression-level={level}", flags.compression),
        _ => format!("compression={}", flags.compression),
    };
    match cache {
        None => add("no-cache", "true"),
        Some(cache) => add("cache-from", &cache.attributes("src")),
    }
    if let Some(cache) = cache.filter(|_| !flags.no_push_cache) {
        add("cache-to", &format!("{},mode=max,ignore-error=true,{encoding}", cache.attributes("dest")));
    }
    let outputs = outputs(flags, wants_digest);
    outputs.iter().for_each(|output| add("output", &format!("{output},{encoding}")));
    add("output", if outputs.is_empty() { "type=cacheonly" } else { "" });
    let is_quiet = !["trace", "debug", "info"].contains(&&*flags.verbosity.to_lowercase());
    let progress = if flags.log_format == "json" { "rawjson" } else { "plain" };
    add("progress", if is_quiet { "quiet" } else { progress });
    words.extend(flags.single_snapshot.then(|| "--squash".into()));
    words
}

/// The push comes last, so that no other failure follows a new tag.
fn outputs(flags: &Flags, wants_digest: bool) -> Vec<String> {
    let names = Vec::from_iter(flags.destinations.iter().map(Reference::to_string)).join(",");
    let archived = if names.is_empty() { UNNAMED } else { &names };
    let all = [
        (!flags.oci_layout_path.is_empty(), format!("type=oci,tar=false,\"dest={}\"", flags.oci_layout_path)),
        (!flags.tar_path.is_empty(), format!("type=docker,\"dest={}\",\"name={archived}\"", flags.tar_path)),
        (!flags.no_push, format!("type=registry,\"name={names}\"")),
    ];
    let mut outputs =
        Vec::from_iter(all.into_iter().filter_map(|(is_wanted, output)| is_wanted.then_some(output)));
    if outputs.is_empty() && wants_digest {
        outputs.push("type=image".into());
    }
    outputs
}
