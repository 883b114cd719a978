//! What a Dockerfile and its context cost, found without a build, a store or root.

mod context;
mod lint;

use std::path::Path;
use std::process::ExitCode;

use overply_context::{Context, ContextOptions, IgnoreFile};

use crate::app;
use crate::failure::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    Lint(lint::Args),
    Context(context::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode, Failure> {
        app::start_workers();
        match self {
            Self::Lint(args) => args.run(),
            Self::Context(args) => args.run().map(|()| ExitCode::SUCCESS),
        }
    }
}

fn check_is_directory(context: &Path) -> Result<(), Failure> {
    let name = context.display();
    match context.metadata() {
        Ok(metadata) if metadata.is_dir() => Ok(()),
        Ok(_) => Err(Failure::new(format!("the context {name} is not a directory"))
            .hint(format!("if it is the Dockerfile, write `-f {name}`"))),
        Err(error) => Err(Failure::new(format!("cannot read the context {name}: {error}"))),
    }
}

fn open_context(directory: &Path, ignore: &IgnoreFile) -> Result<Context, Failure> {
    Ok(Context::open(
        directory,
        ContextOptions { ignore: ignore.rules.clone(), ..ContextOptions::default() },
    )?)
}
