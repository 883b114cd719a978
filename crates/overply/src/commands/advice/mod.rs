//! What a Dockerfile and its context cost, found without a build, a store or root.

mod context;
mod directory;
pub mod lint;

use std::process::ExitCode;

use crate::app;
use crate::failure::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    Lint(lint::Args),
    Context(context::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode, Failure> {
        app::start_workers()?;
        match self {
            Self::Lint(args) => args.run(),
            Self::Context(args) => args.run().map(|()| ExitCode::SUCCESS),
        }
    }
}
