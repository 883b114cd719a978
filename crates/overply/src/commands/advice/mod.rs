//! The advice commands.

use std::process::ExitCode;

use crate::app::App;
use crate::failure::Failure;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _app: &App) -> Result<ExitCode, Failure> {
        match self {}
    }
}
