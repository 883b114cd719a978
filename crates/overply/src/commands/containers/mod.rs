//! Containers, volumes, and the space and abilities of the store.

mod apparmor;
mod commit;
mod df;
mod diff;
mod doctor;
mod inspect;
mod measure;
mod prune;
mod ps;
mod rm;
mod run;
mod start;
mod volume;

use std::process::ExitCode;

use crate::app::App;
use crate::failure::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(Box<run::Run>),
    Start(start::Start),
    Ps(ps::Ps),
    Rm(rm::Rm),
    Diff(diff::Diff),
    Commit(commit::Commit),
    Inspect(inspect::Inspect),
    Volume(volume::Volume),
    Df(df::Df),
    Prune(prune::Prune),
    Doctor(doctor::Doctor),
}

impl Command {
    pub fn helps_to_free_space(&self) -> bool {
        match self {
            Self::Ps(_) | Self::Rm(_) | Self::Df(_) | Self::Prune(_) => true,
            Self::Volume(command) => !command.creates(),
            _ => false,
        }
    }

    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        match self {
            Self::Run(command) => command.run(app),
            Self::Start(command) => command.run(app),
            Self::Ps(command) => command.run(app),
            Self::Rm(command) => command.run(app),
            Self::Diff(command) => command.run(app),
            Self::Commit(command) => command.run(app),
            Self::Inspect(command) => command.run(app),
            Self::Volume(command) => command.run(app),
            Self::Df(command) => command.run(app),
            Self::Prune(command) => command.run(app),
            Self::Doctor(command) => command.run(app),
        }
    }
}
