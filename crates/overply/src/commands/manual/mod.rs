//! What is generated from the command line's own definition.

mod completions;
mod markdown;
mod pages;

use std::process::ExitCode;

use crate::failure::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    Completions(completions::Args),
    Manual(pages::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode, Failure> {
        match self {
            Self::Completions(args) => args.run(),
            Self::Manual(args) => args.run(),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
