//! The commands, in groups that share code.

mod advice;
mod building;
mod check;
mod containers;
mod explain;
mod images;
mod manual;
mod mount;
mod times;

use std::process::ExitCode;

use crate::app::App;
use crate::failure::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    Build(Box<building::Build>),
    #[command(flatten)]
    Containers(containers::Command),
    Mount(mount::Args),
    #[command(flatten)]
    Images(images::Command),
    #[command(flatten)]
    Advice(advice::Command),
    #[command(flatten)]
    Explain(explain::Command),
    #[command(flatten)]
    Manual(manual::Command),
    Check(check::Check),
}

impl Command {
    /// Whether it removes things or lists what could be removed, and so must work on a full disk.
    pub fn helps_to_free_space(&self) -> bool {
        match self {
            Self::Containers(command) => command.helps_to_free_space(),
            Self::Images(images::Command::Images(_) | images::Command::Rmi(_)) => true,
            _ => false,
        }
    }

    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        match self {
            Self::Build(command) => command.run(app),
            Self::Containers(command) => command.run(app),
            Self::Mount(command) => command.run(app),
            Self::Images(command) => command.run(app),
            Self::Advice(command) => command.run(),
            Self::Explain(command) => command.run(app),
            Self::Manual(command) => command.run(),
            Self::Check(command) => command.run(app),
        }
    }
}
