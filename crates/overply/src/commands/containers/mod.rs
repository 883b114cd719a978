//! Containers, volumes, and the space and abilities of the store.

mod apparmor;
mod clone;
mod commit;
mod cp;
mod df;
mod diff;
mod doctor;
mod doctor_docker;
mod exec;
mod filter;
mod inspect;
mod logs;
mod measure;
mod port;
mod process;
mod prune;
mod ps;
mod rm;
mod run;
mod service;
mod settings;
mod start;
mod stop;
mod volume;

use std::process::ExitCode;

use crate::app::App;
use crate::failure::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(Box<run::Run>),
    Create(Box<run::Create>),
    Start(start::Start),
    Stop(stop::Stop),
    Restart(stop::Restart),
    Kill(stop::Kill),
    Wait(stop::Wait),
    Logs(logs::Logs),
    Exec(exec::Exec),
    Cp(cp::Cp),
    Port(port::Port),
    Clone(clone::CloneArgs),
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
            Self::Ps(_) | Self::Stop(_) | Self::Kill(_) | Self::Rm(_) | Self::Df(_) | Self::Prune(_) => true,
            Self::Volume(command) => !command.creates(),
            _ => false,
        }
    }

    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        match self {
            Self::Run(command) => command.run(app),
            Self::Create(command) => command.run(app),
            Self::Start(command) => command.run(app),
            Self::Stop(command) => command.run(app),
            Self::Restart(command) => command.run(app),
            Self::Kill(command) => command.run(app),
            Self::Wait(command) => command.run(app),
            Self::Logs(command) => command.run(app),
            Self::Exec(command) => command.run(app),
            Self::Cp(command) => command.run(app),
            Self::Port(command) => command.run(app),
            Self::Clone(command) => command.run(app),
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
