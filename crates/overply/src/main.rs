//! The command line: it reads arguments, calls the libraries and prints. Data goes to stdout;
//! progress, hints and errors go to stderr.

mod app;
mod cli;
mod commands;
mod dockerfile;
mod failure;
mod output;
mod snippet;
mod transfers;

use std::process::ExitCode;

use clap::Parser;

use crate::app::App;

fn main() -> ExitCode {
    overply_runtime::enter_if_helper();
    let cli = cli::Cli::try_parse().unwrap_or_else(cli::exit_with_usage);
    let app = App::new(cli.globals);
    let outcome = cli.command.run(&app);
    // Finished steps stay cached, even when a later one failed.
    let closed = app.close();
    outcome.and_then(|code| closed.map(|()| code)).unwrap_or_else(|failure| failure.report())
}
