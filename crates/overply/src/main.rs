//! The command line: it reads arguments, calls the libraries and prints. Data goes to stdout;
//! progress, hints and errors go to stderr.

mod app;
mod cli;
mod commands;
mod dockerfile;
mod failure;
mod live;
mod output;
mod snippet;
mod transfers;
mod unsupported;

use std::process::ExitCode;

use clap::Parser;

use crate::app::App;

fn main() -> ExitCode {
    overply_runtime::enter_if_helper();
    overply_containers::measure::enter_if_experiment();
    let cli = match cli::Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return cli::report_usage(&error),
    };
    let app = App::new(cli.globals, cli.command.helps_to_free_space());
    let outcome = cli.command.run(&app);
    // Finished steps stay cached, even when a later one failed.
    let closed = app.close();
    outcome.and_then(|code| closed.map(|()| code)).unwrap_or_else(|failure| failure.report())
}
