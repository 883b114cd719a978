//! `overply run`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use overply_containers::{Containers, Mount, NOT_STARTED, RunOptions, read_env_file};
use overply_image::{Platform, Reference};
use overply_runtime::Network;
use overply_store::StoreImage;

use crate::app::App;
use crate::commands::images::pull;
use crate::failure::Failure;
use crate::limits::LimitArgs;
use crate::{docker_settings, output};

/// Run a command in a new container, in the foreground
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply run --rm -it -v data:/data debian bash")]
// As in Docker, -h is the host name.
#[command(disable_help_flag = true)]
pub struct Run {
    /// Remove the container and its anonymous volumes when it ends
    #[arg(long)]
    rm: bool,

    /// Name the container [default: the start of its ID]
    #[arg(long)]
    name: Option<String>,

    /// Pass standard input to the command
    #[arg(short, long)]
    interactive: bool,

    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,

    /// Set a variable; a bare name passes its value on from here
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,

    /// Read variables from a file, one a line
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,

    /// The working directory in the container
    #[arg(short, long, value_name = "DIR")]
    workdir: Option<String>,

    /// The user to run as, by name or number
    #[arg(short, long, value_name = "USER[:GROUP]")]
    user: Option<String>,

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

    #[command(flatten)]
    limits: LimitArgs,

    /// The image's platform, such as linux/arm64 [default: DOCKER_DEFAULT_PLATFORM, or this machine's]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,

    /// When to pull the image
    #[arg(long, value_enum, ignore_case = true, default_value_t, value_name = "WHEN")]
    pull: Pull,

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

impl Run {
    pub fn run(mut self, app: &App) -> Result<ExitCode, Failure> {
        let name = self.words.remove(0);
        let prepare = || Ok((self.options()?, self.image(app, &name)?));
        let (options, image) = prepare().map_err(|failure: Failure| failure.exit_code(NOT_STARTED))?;
        exit_as(Containers::new(app.store()?).run(&name, &image, options))
    }

    fn options(&self) -> Result<RunOptions, Failure> {
        if self.tty && self.interactive && !io::stdin().is_terminal() {
            return Err(Failure::new("the input device is not a TTY").hint("leave out -t"));
        }
        let network = match self.network.to_ascii_lowercase().as_str() {
            "default" | "bridge" => Network::Private,
            "host" => Network::Host,
            "none" => Network::None,
            _ => {
                let message = format!("the network {:?} is not supported", self.network);
                return Err(Failure::new(message).hint("the networks are default, host and none"));
            }
        };
        let mut env = Vec::new();
        for file in &self.env_file {
            env.extend(read_env_file(file)?);
        }
        env.extend(self.env.iter().cloned());
        let given: Vec<&str> = env.iter().filter_map(|variable| variable.split('=').next()).collect();
        let proxies =
            docker_settings::proxies(&given, |message| output::status(format_args!("warning: {message}")));
        env.extend(proxies.into_iter().map(|(name, value)| format!("{name}={value}")));
        let volumes = self.volume.iter().map(|text| Mount::parse_volume(text));
        let mounts = volumes.chain(self.tmpfs.iter().map(|text| Mount::parse_tmpfs(text)));
        Ok(RunOptions {
            name: self.name.clone(),
            entrypoint: self.entrypoint.clone(),
            cmd: self.words.clone(),
            env,
            working_dir: self.workdir.clone(),
            user: self.user.clone(),
            hostname: self.hostname.clone(),
            network,
            mounts: mounts.collect::<Result<_, _>>()?,
            read_only: self.read_only,
            terminal: self.tty,
            interactive: self.interactive,
            auto_remove: self.rm,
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
        output::status(format_args!("Pulling {}", reference.familiar()));
        let pulled = pull::pull(app, &reference, platform, false);
        Ok(pulled.map_err(|failure| failure.context(format_args!("cannot pull the image {name:?}")))?.image)
    }
}

/// Ends with the command's exit code, or with Docker's for a command that did not start.
pub(super) fn exit_as(outcome: overply_containers::Result<u8>) -> Result<ExitCode, Failure> {
    outcome.map(ExitCode::from).map_err(|error| {
        let code = error.exit_code();
        Failure::from(error).exit_code(code)
    })
}
