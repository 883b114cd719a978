//! The command line: it reads arguments, calls the libraries and prints. Data goes to stdout;
//! progress, hints and errors go to stderr.

mod aliases;
mod app;
mod buildkit;
mod cli;
mod commands;
mod docker_settings;
mod dockerfile;
mod engine;
mod failure;
mod globals;
mod limits;
mod live;
mod logging;
mod output;
mod snippet;
mod template;
mod unsupported;

use std::process::ExitCode;

use clap::CommandFactory;

use crate::app::App;
use crate::cli::Cli;
use crate::commands::Command;
use crate::failure::Failure;

#[global_allocator]
static ALLOCATOR: overply_sys::memory::Allocator = overply_sys::memory::Allocator;

fn main() -> ExitCode {
    overply_runtime::enter_if_helper();
    overply_containers::enter_if_monitor();
    overply_containers::measure::enter_if_experiment();
    overply_explain::docker::enter_if_probe();
    let arguments = buildkit::translate(std::env::args_os().collect());
    if let Some(code) = buildkit::run_as_buildctl(&arguments) {
        return code;
    }
    if buildkit::is_called(&arguments, "executor") {
        return commands::kaniko::main(arguments);
    }
    let cli = match cli::parse(arguments) {
        Ok(cli) => cli,
        Err(code) => return code,
    };
    App::new(&cli.globals, cli.command.helps_to_free_space()).run(|app| run(cli.command, app))
}

/// Namespaces are entered before the first thread starts.
fn run(command: Command, app: &mut App) -> Result<ExitCode, Failure> {
    if command.uses_store(app) && !matches!(command, Command::Mount(_)) {
        app.isolate().map_err(|failure| failure.exit_code(command.early_exit_code()))?;
    }
    match command {
        Command::Mount(command) => {
            // Its mount is meant to show on the host, so that is made first.
            let connection = command.connect(app)?;
            app.isolation = Some(connection.isolate()?);
            command.run(app, connection)
        }
        Command::Build(command) => command.run(app),
        Command::Serve(command) => command.run(app),
        Command::Containers(command) => command.run(app),
        Command::Images(command) => command.run(app),
        Command::Imagetools(command) => command.run(app),
        Command::System(command) => command.run(app),
        Command::Advice(command) => command.run(),
        Command::Explain(command) => command.run(app),
        Command::Manual(command) => command.run(Cli::command()),
        Command::Check(command) => command.run(app),
    }
}
