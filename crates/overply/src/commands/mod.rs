//! The commands, in groups that share code.

mod advice;
mod building;
mod check;
mod containers;
mod explain;
mod images;
mod imagetools;
pub mod kaniko;
pub mod manual;
mod mount;
mod serve;
mod system;
mod times;

use overply_containers::NOT_STARTED;

use crate::app::App;

#[derive(clap::Subcommand)]
pub enum Command {
    Build(Box<building::Build>),
    Serve(serve::Serve),
    #[command(flatten)]
    Containers(containers::Command),
    Mount(mount::Args),
    #[command(flatten)]
    Images(images::Command),
    Imagetools(imagetools::Imagetools),
    #[command(flatten)]
    Advice(advice::Command),
    Explain(explain::Explain),
    #[command(flatten)]
    Manual(manual::Command),
    Check(check::Check),
    #[command(flatten)]
    System(system::Command),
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

    pub fn uses_store(&self, app: &App) -> bool {
        match self {
            Self::Advice(_) | Self::Manual(_) | Self::Imagetools(_) => false,
            Self::System(command) => matches!(command, system::Command::Info(_)),
            Self::Images(command) => {
                !matches!(command, images::Command::Login(_) | images::Command::Logout(_))
            }
            Self::Containers(containers::Command::Doctor(doctor)) => !doctor.docker,
            Self::Explain(command) => command.uses_store(app),
            _ => true,
        }
    }

    /// The exit code for a failure that comes before the command has begun.
    pub fn early_exit_code(&self) -> u8 {
        use containers::Command::{Run, Start};
        if matches!(self, Self::Containers(Run(_) | Start(_))) { NOT_STARTED } else { 1 }
    }
}
