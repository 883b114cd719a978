//! The flags of `build`, and the options that they give.

use std::net::IpAddr;
use std::path::PathBuf;

use overply_builder::{BuildOptions, CacheExport, CacheLocation, Layering, NamedContext};
use overply_image::{Platform, Reference};
use overply_plan::Network;

use super::cache_flags::CacheFlags;
use super::outputs::{self, OutputFlag};
use super::progress::Mode;
use super::values::{self, AnnotationFlag, AttestFlag, SecretFlag, SshFlag};
use crate::dockerfile::build_args;
use crate::failure::Failure;
use crate::limits::LimitArgs;

const EXAMPLES: &str = "Examples:
  overply build -t app .
  overply build -o type=oci,dest=app.tar .
  overply build -t registry.example.com/app --push --cache-from registry.example.com/app:cache .";

/// Build an image from a Dockerfile
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Build {
    /// A directory, a tar file, a git or tar URL, or - for a tar or a Dockerfile on standard input
    pub context: PathBuf,

    /// The Dockerfile, or - for standard input [default: Dockerfile or Containerfile in the context]
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// A name for the image
    #[arg(short, long = "tag", value_name = "NAME")]
    pub tags: Vec<Reference>,
    /// The stage to build [default: the last]
    #[arg(long, value_name = "STAGE")]
    pub target: Option<String>,
    /// A value for an ARG; without a value, the environment's
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub build_arg: Vec<String>,
    /// Another source for FROM and --from: a directory, a URL, docker-image://NAME or oci-layout://DIR[:TAG]
    #[arg(long, value_name = "NAME=SOURCE", value_parser = values::named_context)]
    build_context: Vec<(String, NamedContext)>,
    /// A label for the image
    #[arg(long, value_name = "NAME[=VALUE]")]
    label: Vec<String>,
    /// The platforms to build for; several give an index [default: DOCKER_DEFAULT_PLATFORM, or this machine's]
    #[arg(long, value_delimiter = ',', value_name = "OS/ARCH")]
    platform: Vec<Platform>,
    /// Ask the registry for base images, even those in the store
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pull: Option<bool>,
    /// Build nothing: run Docker's build checks, and show what `overply lint` finds
    #[arg(long)]
    check: bool,
    /// What to do; check is the same as --check
    #[arg(long, value_parser = ["build", "check"], value_name = "METHOD")]
    call: Option<String>,

    /// The network of RUN steps: by default each has its own; host shares this machine's
    #[arg(long, value_enum, default_value_t, help_heading = "RUN steps")]
    network: NetworkFlag,
    /// An entry for /etc/hosts
    #[arg(long, value_name = "HOST:IP", value_parser = overply_builder::extra_host, help_heading = "RUN steps")]
    add_host: Vec<(String, Option<IpAddr>)>,
    /// A secret for --mount=type=secret: id=NAME[,src=FILE|,env=VARIABLE]
    #[arg(long, value_parser = values::secret, help_heading = "RUN steps")]
    pub secret: Vec<SecretFlag>,
    /// An agent for --mount=type=ssh: default, or NAME=SOCKET, or NAME=KEY[,KEY]
    #[arg(long, value_name = "AGENT", value_parser = values::ssh, help_heading = "RUN steps")]
    pub ssh: Vec<SshFlag>,
    /// Open a shell in the state in which a step failed
    #[arg(long, help_heading = "RUN steps")]
    debug_shell: bool,
    #[command(flatten, next_help_heading = "RUN steps")]
    limits: LimitArgs,
    /// A limit by the name of its flag, as in memory=2g or cpu-quota=50000
    #[arg(long, value_name = "NAME=VALUE", help_heading = "RUN steps")]
    resource: Vec<String>,

    /// Run every step
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(help_heading = "Cache")]
    no_cache: Option<bool>,
    /// Run every step of these stages
    #[arg(long, value_delimiter = ',', value_name = "STAGE", help_heading = "Cache")]
    no_cache_filter: Vec<String>,
    /// A shared cache to read: type=registry,ref=NAME or type=local,src=DIR or type=gha, or an image's name
    #[arg(long, value_name = "CACHE", value_parser = values::cache_from, help_heading = "Cache")]
    cache_from: Vec<CacheLocation>,
    /// A shared cache to write: type=registry,ref=NAME or type=local,dest=DIR or type=gha or type=inline
    #[arg(long, value_name = "CACHE", value_parser = values::cache_to, help_heading = "Cache")]
    cache_to: Vec<CacheExport>,
    #[command(flatten, next_help_heading = "Cache")]
    cache: CacheFlags,

    /// Where the result goes in place of the store: type=oci|docker|local|tar|registry|image[,dest=PATH]
    /// [,compression=gzip|zstd|uncompressed]
    #[arg(short, long, value_parser = outputs::parse, help_heading = "Output")]
    pub output: Vec<OutputFlag>,
    /// Push the image to the registries that its names point to
    #[arg(long, help_heading = "Output")]
    pub push: bool,
    /// Load the image into a running Docker
    #[arg(long, help_heading = "Output")]
    pub load: bool,
    /// prune ships each byte once, in the layer that made it; keep gives Docker's layers
    #[arg(long, value_enum, default_value_t, help_heading = "Output")]
    layers: LayersFlag,
    /// Join this build's layers into one
    #[arg(long, conflicts_with = "layers", help_heading = "Output")]
    squash: bool,
    /// An annotation for the manifest, or for manifest-descriptor, index or index-descriptor
    #[arg(long, value_name = "[PLACE:]KEY=VALUE", value_parser = values::annotation, help_heading = "Output")]
    annotation: Vec<AnnotationFlag>,
    /// Attach a statement of how the image was built: true, false, mode=min or mode=max [default: false]
    #[arg(long, value_name = "OPTIONS", value_parser = |value: &str| values::attest_as("provenance", value))]
    #[arg(help_heading = "Output")]
    provenance: Option<AttestFlag>,
    /// The same as --provenance, as type=provenance[,mode=max]; any type may be disabled=true
    #[arg(long, value_name = "OPTIONS", value_parser = values::attest, help_heading = "Output")]
    attest: Vec<AttestFlag>,
    /// Write the image's ID to a file
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub iidfile: Option<PathBuf>,
    /// Write the image's digests and names to a JSON file
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub metadata_file: Option<PathBuf>,
    /// How progress is shown
    #[arg(long, value_enum, default_value_t, help_heading = "Output")]
    pub progress: Mode,
    /// Show no progress, and print the image's ID
    #[arg(short, long, help_heading = "Output")]
    pub quiet: bool,

    /// Only false: no SBOM is made
    #[arg(long, value_name = "BOOL", value_parser = |value: &str| values::attest_as("sbom", value))]
    #[arg(help_heading = "Accepted for Docker's sake")]
    sbom: Option<AttestFlag>,
    /// Any name: the build runs in this process
    #[arg(long, value_name = "NAME", help_heading = "Accepted for Docker's sake")]
    builder: Option<String>,
    /// Only network.host, which needs no permission
    #[arg(long, value_parser = ["network.host"], hide_possible_values = true, help_heading = "Accepted for Docker's sake")]
    allow: Vec<String>,
    /// No container outlives its step anyway
    #[arg(long, alias = "force-rm", value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", action = clap::ArgAction::Append, help_heading = "Accepted for Docker's sake")]
    rm: Vec<bool>,

    #[arg(skip)]
    pub extras: Extras,
}

/// What only another front end can ask for.
#[derive(Default)]
pub struct Extras {
    /// Paths of this container that the in-place engine leaves alone.
    pub ignored: Vec<PathBuf>,
    pub with_unused_stages: bool,
    pub cache_since: Option<jiff::Timestamp>,
    /// A failed command's exit code becomes this process's.
    pub passes_on_exit_code: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum NetworkFlag {
    #[default]
    Default,
    Host,
    None,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum LayersFlag {
    #[default]
    Prune,
    Keep,
}

impl Build {
    pub(super) fn checks_only(&self) -> bool {
        self.check || self.call.as_deref() == Some("check")
    }

    /// All but the input and the agents, which need the store.
    pub(super) fn options(&self) -> Result<BuildOptions, Failure> {
        let mut plan = overply_plan::Options::new(Platform::host());
        plan.target.clone_from(&self.target);
        plan.with_unused_stages = self.extras.with_unused_stages;
        plan.build_args = build_args(&[&["SOURCE_DATE_EPOCH".to_owned()], &self.build_arg[..]].concat());
        let labels = self.label.iter().map(|label| label.split_once('=').unwrap_or((label, "")));
        plan.labels = labels.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        plan.network = match self.network {
            NetworkFlag::Default => Network::Default,
            NetworkFlag::Host => Network::Host,
            NetworkFlag::None => Network::None,
        };
        let platforms = crate::docker_settings::platforms(&self.platform)?;
        let annotations: Vec<_> = self.annotation.iter().flat_map(|flag| flag.0.clone()).collect();
        let outputs = match self.checks_only() {
            true => Vec::new(),
            false => outputs::resolve(&self.output, &self.tags, &annotations, self.push, self.load)?,
        };
        Ok(BuildOptions {
            plan,
            contexts: self.build_context.iter().cloned().collect(),
            pull: self.pull.unwrap_or_default(),
            no_cache: self.no_cache.unwrap_or_default(),
            no_cache_stages: self.no_cache_filter.clone(),
            reuse_steps: self.cache.reuses_steps(),
            cache_from: self.cache_from.clone(),
            cache_to: self.cache_to.clone(),
            cache_since: self.extras.cache_since,
            ignored: self.extras.ignored.iter().map(|path| path.to_string_lossy().into_owned()).collect(),
            secrets: self.secret.iter().map(SecretFlag::read).collect::<Result<_, _>>()?,
            unset_secrets: self.secret.iter().filter_map(SecretFlag::unset).collect(),
            cache_limit: Some(self.cache.cache_limit.0),
            extra_hosts: self.add_host.clone(),
            limits: self.limits.with_resources(&self.resource)?.limits()?,
            debug_shell: self.debug_shell,
            layering: match (self.squash, self.layers) {
                (true, _) => Layering::Squash,
                (false, LayersFlag::Prune) => Layering::Prune,
                (false, LayersFlag::Keep) => Layering::Keep,
            },
            outputs,
            provenance: self.provenance.iter().chain(&self.attest).find_map(|flag| flag.0.clone()),
            check_only: self.checks_only(),
            wants_descriptor: self.metadata_file.is_some()
                || platforms.len() > 1 && (self.quiet || self.iidfile.is_some()),
            platforms,
            ..BuildOptions::default()
        })
    }
}
