//! The top of the command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use clap::error::{ContextKind, ErrorKind};
use overply_containers::NOT_STARTED;
use overply_store::EngineChoice;

use crate::commands::Command;
use crate::unsupported;

/// Builds Dockerfiles and runs containers, without a daemon and without copying what only moves
#[derive(clap::Parser)]
#[command(name = "overply", version, after_help = "Example:\n  overply build -t app .", max_term_width = 110)]
// As in Docker, a flag may be repeated, and the last value counts.
#[command(args_override_self = true)]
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

/// Prints the help, the version, or what is wrong with the command line.
pub fn report_usage(error: &clap::Error) -> ExitCode {
    let lenient = Cli::command().ignore_errors(true).try_get_matches().unwrap_or_default();
    let command = lenient.subcommand_name().unwrap_or_default();
    // As in Docker, a bad flag of `run` gives 125, so that it is not taken for the command's own exit code.
    let code = if error.use_stderr() && command == "run" { NOT_STARTED } else { error.exit_code() as u8 };
    let unknown = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
    if let Some(refusal) = unknown.and_then(|flag| unsupported::refusal(command, &flag.to_string())) {
        return refusal.exit_code(code).report();
    }
    let _ = error.print();
    ExitCode::from(code)
}
