//! `overply imagetools`, which works on registries and needs no store.

mod create;
mod inspect;

use std::process::ExitCode;

use crate::app::App;
use crate::failure::Failure;

/// Join and inspect images in registries, without pulling them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply imagetools inspect registry.example/app:1")]
pub struct Imagetools {
    #[command(subcommand)]
    command: Command,

    /// Has no effect
    #[arg(long, global = true, hide = true)]
    builder: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    Create(create::Create),
    Inspect(inspect::Inspect),
}

impl Imagetools {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        match self.command {
            Command::Create(command) => command.run(app.registry()?)?,
            Command::Inspect(command) => command.run(app.registry()?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
