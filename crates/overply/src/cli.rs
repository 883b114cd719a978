//! The top of the command line.

use std::path::PathBuf;

use overply_store::EngineChoice;

use crate::commands::Command;

/// Builds Dockerfiles and runs containers, without a daemon and without copying what only moves
#[derive(clap::Parser)]
#[command(name = "overply", version, after_help = "Example:\n  overply build -t app .", max_term_width = 110)]
pub struct Cli {
    #[command(flatten)]
    pub globals: Globals,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// Where images, containers and the cache are kept [default: /var/lib/overply for root, else
    /// ~/.local/share/overply]
    #[arg(long, global = true, env = "OVERPLY_STORE", hide_env_values = true, value_name = "DIR")]
    pub store: Option<PathBuf>,

    /// How layers are mounted: auto, overlay, classic or fuse
    #[arg(long, global = true, env = "OVERPLY_ENGINE", hide_env_values = true, default_value = "auto")]
    pub engine: EngineChoice,

    /// Whether a new store may keep its snapshots in an XFS file, where the host has no reflink
    #[arg(long, global = true, env = "OVERPLY_POOL", hide_env_values = true, ignore_case = true)]
    #[arg(value_enum, default_value_t)]
    pub pool: PoolChoice,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum PoolChoice {
    #[default]
    Auto,
    Off,
}

/// As in Docker, a bad flag of `run` gives 125, so that it is not taken for the command's own exit code.
pub fn exit_with_usage(error: clap::Error) -> Cli {
    let _ = error.print();
    let lenient = <Cli as clap::CommandFactory>::command().ignore_errors(true).try_get_matches();
    let is_run = error.use_stderr() && lenient.is_ok_and(|found| found.subcommand_name() == Some("run"));
    std::process::exit(if is_run { overply_containers::NOT_STARTED.into() } else { error.exit_code() })
}
