//! Kaniko's flags.

use std::path::PathBuf;

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};
use overply_image::Reference;

use crate::failure::Failure;
use crate::globals::Globals;

/// They tune how Kaniko works inside.
const IGNORED_SWITCHES: [&str; 10] = [
    "cache-copy-layers",
    "cleanup",
    "compressed-caching",
    "force-build-metadata",
    "ignore-var-run",
    "log-timestamp",
    "pre-cleanup",
    "preserve-context",
    "use-new-run",
    "whitelist-var-run",
];
const IGNORED_OPTIONS: [&str; 4] = ["cache-dir", "image-fs-extract-retry", "snapshot-mode", "snapshotMode"];

/// Builds a Dockerfile with Overply, from Kaniko's command line
#[derive(clap::Parser)]
#[command(name = "executor", version, args_override_self = true, max_term_width = 110)]
#[command(after_help = "A switch is written --NAME or --NAME=false.")]
pub struct Flags {
    /// A URL, or a path from the working directory or else from the context
    #[arg(short = 'f', long, default_value = "Dockerfile")]
    pub dockerfile: String,
    /// A directory, dir://PATH, tar://PATH, tar://stdin, https://TAR or git://REPOSITORY[#REF[#COMMIT]]
    #[arg(short, long, default_value = "/workspace/")]
    pub context: String,
    /// A directory within a context that is a URL
    #[arg(long, default_value_t)]
    pub context_sub_path: String,
    /// branch=NAME or recurse-submodules=true
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub git: Vec<(String, String)>,
    /// A value for an ARG; without a value, the environment's
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub build_arg: Vec<String>,
    /// The stage to build
    #[arg(long, default_value_t)]
    pub target: String,
    /// Build only the stages that the target needs
    #[arg(long)]
    pub skip_unused_stages: bool,
    /// A label for the image
    #[arg(long, value_name = "NAME=VALUE")]
    pub label: Vec<String>,
    /// The image's platform
    #[arg(long, alias = "customPlatform", default_value_t)]
    pub custom_platform: String,
    /// As for `overply build`
    #[arg(long)]
    pub secret: Vec<String>,
    /// As for `overply build`
    #[arg(long)]
    pub annotation: Vec<String>,

    /// A name to push the image to
    #[arg(short, long = "destination", value_name = "NAME")]
    pub destinations: Vec<Reference>,
    /// Push no image; KANIKO_NO_PUSH takes precedence
    #[arg(long)]
    pub no_push: bool,
    /// Also write an archive for `docker load`
    #[arg(long, alias = "tarPath", default_value_t)]
    pub tar_path: String,
    /// Also write an OCI layout
    #[arg(long, default_value_t)]
    pub oci_layout_path: String,
    /// Of the layers
    #[arg(long, value_parser = ["gzip", "zstd"], default_value = "gzip")]
    pub compression: String,
    /// Below 1, the default
    #[arg(long, allow_negative_numbers = true, default_value_t = -1)]
    pub compression_level: i32,
    /// Set the times of this build to 1970
    #[arg(long)]
    pub reproducible: bool,
    /// Join this build's layers into one
    #[arg(long)]
    pub single_snapshot: bool,
    /// A file or a URL for the image's digest
    #[arg(long, default_value_t)]
    pub digest_file: String,
    /// The same, for a line REPOSITORY@DIGEST for each destination
    #[arg(long, default_value_t)]
    pub image_name_with_digest_file: String,
    /// The same, for lines REPOSITORY:TAG@DIGEST
    #[arg(long, default_value_t)]
    pub image_name_tag_with_digest_file: String,

    /// Read and write a cache of steps
    #[arg(long)]
    pub cache: bool,
    /// A repository, perhaps with a tag, or oci:DIR [default: the first destination's, and /cache]
    #[arg(long, default_value_t)]
    pub cache_repo: String,
    /// Steps that are older run again
    #[arg(long, default_value = "336h", value_parser = duration)]
    pub cache_ttl: jiff::SignedDuration,
    /// With false, no step is cached
    #[arg(long, default_value_t = true)]
    pub cache_run_layers: bool,
    /// Only read the cache
    #[arg(long)]
    pub no_push_cache: bool,

    #[command(flatten, next_help_heading = "Registries")]
    pub registries: RegistryFlags,

    /// A path of this container that steps see as it is, and that is in no layer
    #[arg(long, help_heading = "Other")]
    pub ignore_path: Vec<PathBuf>,
    /// Where the build keeps its files [default: KANIKO_DIR, or /kaniko]
    #[arg(long, default_value_t, help_heading = "Other")]
    pub kaniko_dir: String,
    /// Use the in-place engine, also in another image than Overply's; a host is still refused
    #[arg(long, help_heading = "Other")]
    pub force: bool,
    /// Above info, there is no progress; below it, a log too
    #[arg(short, long, default_value = "info", ignore_case = true, help_heading = "Other")]
    #[arg(value_parser = ["trace", "debug", "info", "warn", "warning", "error", "fatal", "panic"])]
    pub verbosity: String,
    /// With json, progress is one object a line
    #[arg(long, default_value = "color", value_parser = ["color", "text", "json"], help_heading = "Other")]
    pub log_format: String,

    /// Scripts leave empty words where a variable is not set.
    #[arg(hide = true, value_parser = ["", "version"], hide_possible_values = true, value_name = "COMMAND")]
    pub words: Vec<String>,
    #[command(flatten)]
    pub globals: Globals,
}

#[derive(clap::Args)]
pub struct RegistryFlags {
    /// Allow plain HTTP to the destinations and the cache
    #[arg(long)]
    pub insecure: bool,
    /// Allow plain HTTP to the others
    #[arg(long)]
    pub insecure_pull: bool,
    /// Allow plain HTTP to this one
    #[arg(long, value_name = "HOST")]
    pub insecure_registry: Vec<String>,
    /// Check no registry's certificate
    #[arg(long)]
    pub skip_tls_verify: bool,
    /// Check only those of the destinations and the cache
    #[arg(long)]
    pub skip_tls_verify_pull: bool,
    /// Do not check this one's
    #[arg(long, value_name = "HOST")]
    pub skip_tls_verify_registry: Vec<String>,
    /// A certificate or an authority to trust
    #[arg(long, value_name = "HOST=FILE", value_parser = pair)]
    pub registry_certificate: Vec<(String, String)>,
    /// A certificate to show
    #[arg(long, value_name = "HOST=CERTIFICATE,KEY", value_parser = pair)]
    pub registry_client_cert: Vec<(String, String)>,
    /// A mirror of Docker Hub; KANIKO_REGISTRY_MIRROR adds one
    #[arg(long, value_name = "HOST[/PATH]")]
    pub registry_mirror: Vec<String>,
    /// Mirrors of any registry; KANIKO_REGISTRY_MAP adds more
    #[arg(long, value_name = "REGISTRY=MIRROR[;...]")]
    pub registry_map: Vec<String>,
    /// Never ask a registry that has mirrors
    #[arg(long)]
    pub skip_default_registry_fallback: bool,
    /// Do not try the destinations before the build
    #[arg(long)]
    pub skip_push_permission_check: bool,
    /// Succeed if a registry keeps an immutable tag
    #[arg(long)]
    pub push_ignore_immutable_tag_errors: bool,
    /// At least so many retries for each request
    #[arg(long, default_value_t)]
    pub push_retry: u32,
    /// The same
    #[arg(long, default_value_t)]
    pub image_download_retry: u32,
}

impl Flags {
    pub fn parse(arguments: Vec<std::ffi::OsString>) -> Result<Self, clap::Error> {
        let ignored = |name: &'static str| Arg::new(name).long(name).hide(true);
        let command = Self::command()
            .args(IGNORED_SWITCHES.map(|name| ignored(name).action(ArgAction::SetTrue)))
            .args(IGNORED_OPTIONS.map(ignored))
            .mut_args(|arg| match arg.get_action() {
                ArgAction::SetTrue => as_go_switch(arg),
                _ => arg.hide_default_value(true),
            });
        Self::from_arg_matches(&command.try_get_matches_from(arguments)?)
    }

    /// Adds what the variables say, and refuses flags that lack another.
    pub fn complete(&mut self) -> Result<(), Failure> {
        if let Some(value) = variable("KANIKO_NO_PUSH") {
            self.no_push = boolean(&value).map_err(|error| Failure::new(error).context("KANIKO_NO_PUSH"))?;
        }
        if self.kaniko_dir.is_empty() {
            self.kaniko_dir = variable("KANIKO_DIR").unwrap_or_default();
        }
        self.registries.registry_mirror.extend(variable("KANIKO_REGISTRY_MIRROR"));
        self.registries.registry_map.extend(variable("KANIKO_REGISTRY_MAP"));
        let lists_names =
            !(self.image_name_with_digest_file.is_empty() && self.image_name_tag_with_digest_file.is_empty());
        let faults = [
            (self.destinations.is_empty() && !self.no_push, "give --destination, or --no-push"),
            (self.destinations.is_empty() && lists_names, "a file of image names needs --destination"),
            (
                self.cache && self.no_push && self.cache_repo.is_empty(),
                "--cache with --no-push needs --cache-repo",
            ),
        ];
        faults.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, fault)| Err(Failure::new(fault)))
    }
}

fn as_go_switch(arg: Arg) -> Arg {
    let arg = if arg.get_default_values().is_empty() { arg.default_value("false") } else { arg };
    let arg = arg.action(ArgAction::Set).value_parser(boolean).value_name("BOOL").hide_default_value(true);
    arg.num_args(0..=1).require_equals(true).default_missing_value("true")
}

/// An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn boolean(text: &str) -> Result<bool, String> {
    overply_builder::boolean(text).ok_or_else(|| format!("{text:?} is neither true nor false"))
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

fn duration(text: &str) -> Result<jiff::SignedDuration, &'static str> {
    let nanoseconds = overply_plan::parse_duration(text).ok_or("expected a duration such as 6h or 90m")?;
    Ok(jiff::SignedDuration::from_nanos(nanoseconds))
}
