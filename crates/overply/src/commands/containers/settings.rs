//! What `run` and `create` say of a new container.

use overply_containers::{Containers, Mount, NOT_STARTED, NewContainer, RunOptions};
use overply_image::{Platform, Reference};
use overply_runtime::Network;
use overply_store::StoreImage;
use overply_text::{Bytes, Printable};

use super::process::{ProcessArgs, with_exit_code};
use super::service::ServiceArgs;
use crate::app::App;
use crate::commands::images::pull;
use crate::failure::Failure;
use crate::limits::LimitArgs;
use crate::{docker_settings, output};

#[derive(clap::Args)]
pub struct Settings {
    /// Remove the container and its anonymous volumes when it ends
    #[arg(long)]
    rm: bool,

    /// Name the container [default: the start of its ID]
    #[arg(long)]
    name: Option<String>,

    #[command(flatten)]
    pub process: ProcessArgs,

    /// Replace the image's entry point, and drop its command
    #[arg(long, value_name = "PROGRAM")]
    entrypoint: Option<String>,

    /// The container's host name [default: the start of its ID]
    #[arg(short, long, value_name = "NAME")]
    hostname: Option<String>,

    /// Mount the container's root read-only
    #[arg(long)]
    read_only: bool,

    /// default is a network of its own; host shares this machine's network; none leaves only a private loopback
    #[arg(long, alias = "net", value_name = "default|host|none", default_value = "default")]
    network: String,

    /// Mount a named volume, a host path (starting with / or .) or a new anonymous volume
    #[arg(short, long, value_name = "[SOURCE:]TARGET[:ro]")]
    volume: Vec<String>,

    /// Mount an empty filesystem in memory
    #[arg(long, value_name = "TARGET[:OPTIONS]")]
    tmpfs: Vec<String>,

    /// Mount a volume, a host path that exists, or a tmpfs
    #[arg(long, value_name = "type=TYPE,source=SOURCE,target=TARGET[,ro]")]
    mount: Vec<String>,

    #[command(flatten)]
    service: ServiceArgs,

    #[command(flatten)]
    limits: LimitArgs,

    /// The image's platform, such as linux/arm64 [default: DOCKER_DEFAULT_PLATFORM, or this machine's]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,

    /// When to pull the image
    #[arg(long, value_enum, ignore_case = true, default_value_t, value_name = "WHEN")]
    pull: Pull,

    /// Show no progress of a pull
    #[arg(short, long)]
    quiet: bool,

    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,

    /// The image, then the command and its arguments [default: the image's command]
    #[arg(required = true, trailing_var_arg = true, num_args = 1.., value_names = ["IMAGE", "COMMAND"])]
    words: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Pull {
    #[default]
    Missing,
    Always,
    Never,
}

impl Settings {
    /// Finds the image, and has `make` make a container of it.
    pub fn make<'a, T>(
        mut self,
        app: &'a App,
        make: impl FnOnce(&Containers<'a>, NewContainer<'_>) -> overply_containers::Result<T>,
    ) -> Result<T, Failure> {
        let image_name = &self.words.remove(0);
        let prepare = || Ok((self.options()?, self.image(app, image_name)?));
        let (options, image) = prepare().map_err(|failure: Failure| failure.exit_code(NOT_STARTED))?;
        let on_copy = &|target: &str, bytes| {
            let (target, bytes) = (Printable(target), Bytes(bytes));
            output::hint(format_args!("copied {bytes} into the volume on {target}, for lack of reflinks"));
        };
        make(&Containers::new(app.store()?), NewContainer { image_name, image: &image, options, on_copy })
            .map_err(with_exit_code)
    }

    fn options(&self) -> Result<RunOptions, Failure> {
        let network = match self.network.to_ascii_lowercase().as_str() {
            "default" | "bridge" => Network::Private,
            "host" => Network::Host,
            "none" => Network::None,
            _ => {
                let message = format!("the network {:?} is not supported", self.network);
                return Err(Failure::new(message).hint("the networks are default, host and none"));
            }
        };
        let service = self.service.service()?;
        if network != Network::Private && (service.publish_all || !service.ports.is_empty()) {
            output::status(format_args!("warning: no port is published with --network {}", self.network));
        }
        let mut env = self.process.variables()?;
        let given: Vec<&str> = env.iter().filter_map(|variable| variable.split('=').next()).collect();
        let proxies =
            docker_settings::proxies(&given, |message| output::status(format_args!("warning: {message}")));
        env.extend(proxies.into_iter().map(|(name, value)| format!("{name}={value}")));
        let volumes = self.volume.iter().map(|text| Mount::parse_volume(text));
        let mounts = volumes.chain(self.tmpfs.iter().map(|text| Mount::parse_tmpfs(text)));
        let mounts = mounts.chain(self.mount.iter().map(|text| parse_mount(text)));
        Ok(RunOptions {
            name: self.name.clone(),
            entrypoint: self.entrypoint.clone(),
            cmd: self.words.clone(),
            env,
            working_dir: self.process.workdir.clone(),
            user: self.process.user.clone(),
            hostname: self.hostname.clone(),
            network,
            mounts: mounts.collect::<Result<_, _>>()?,
            read_only: self.read_only,
            terminal: self.process.tty,
            interactive: self.process.interactive,
            auto_remove: self.rm,
            service,
            limits: self.limits.limits()?,
        })
    }

    fn image(&self, app: &App, name: &str) -> Result<StoreImage, Failure> {
        let platform = docker_settings::platform(self.platform.clone())?;
        let (images, platform) = (app.images()?, platform.as_ref());
        let is_wanted = |image: &StoreImage| platform.is_none_or(|it| it.matches(&image.config.platform()));
        let must_pull = match self.pull {
            Pull::Missing => !images.find(name)?.iter().any(is_wanted),
            when => when == Pull::Always,
        };
        if !must_pull {
            return Ok(images.find_one(name, platform)?);
        }
        let reference = Reference::parse(name)?;
        if !self.quiet {
            output::status(format_args!("Pulling {}", reference.familiar()));
        }
        let pulled = pull::pull(app, &reference, platform, self.quiet);
        Ok(pulled.map_err(|failure| failure.context(format_args!("cannot pull the image {name:?}")))?.image)
    }
}

/// A field in double quotes may hold commas.
fn parse_mount(text: &str) -> overply_containers::Result<Mount> {
    let mut reader =
        csv::ReaderBuilder::new().terminator(csv::Terminator::Any(0)).from_reader(text.as_bytes());
    let fields: Vec<String> = reader.headers().into_iter().flatten().map(String::from).collect();
    Mount::parse_fields(text, &fields)
}
