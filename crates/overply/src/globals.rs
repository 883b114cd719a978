//! The options that every command takes.

use std::path::PathBuf;

use overply_store::EngineChoice;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// Where images, containers and the cache are kept [default: /var/lib/overply for root, else
    /// ~/.local/share/overply]
    #[arg(long, global = true, env = "OVERPLY_STORE", hide_env_values = true, value_name = "DIR")]
    pub store: Option<PathBuf>,

    /// How steps and containers get their files: auto, overlay, classic, fuse, or in-place for builds in a throwaway container
    #[arg(long, global = true, env = "OVERPLY_ENGINE", hide_env_values = true, default_value = "auto")]
    pub engine: EngineChoice,

    /// Whether a new store may keep its snapshots in an XFS file, where the host has no reflink
    #[arg(long, global = true, env = "OVERPLY_POOL", hide_env_values = true, ignore_case = true)]
    #[arg(value_enum, default_value_t)]
    pub pool: PoolChoice,

    /// Log details to standard error; OVERPLY_LOG chooses them, as in overply_store=trace,warn
    #[arg(short = 'D', long, global = true)]
    pub debug: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum PoolChoice {
    #[default]
    Auto,
    Off,
}
