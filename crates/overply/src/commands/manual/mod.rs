//! What is generated from the command line's own definition.

mod completions;
pub mod markdown;
pub mod pages;

use std::process::ExitCode;

use crate::failure::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    Completions(completions::Args),
    Manual(pages::Args),
}

impl Command {
    pub fn run(self, root: clap::Command) -> Result<ExitCode, Failure> {
        match self {
            Self::Completions(args) => args.run(root),
            Self::Manual(args) => args.run(root),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
