//! `overply start`.

use std::process::ExitCode;

use overply_containers::{Containers, NOT_STARTED};

use super::process::with_exit_code;
use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Start containers that have stopped or were only created
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply start db")]
pub struct Start {
    /// Run one container in the foreground, with its output, its signals and its exit code
    #[arg(short, long)]
    attach: bool,

    /// Also pass standard input, if the container was created with -i
    #[arg(short, long)]
    interactive: bool,

    /// Names, IDs or the starts of IDs
    #[arg(required = true, value_name = "CONTAINER")]
    containers: Vec<String>,
}

impl Start {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let containers = Containers::new(app.store().map_err(|failure| failure.exit_code(NOT_STARTED))?);
        match (self.attach || self.interactive, &self.containers[..]) {
            (false, names) => Ok(output::for_each(names, |name| {
                containers.start_detached(name)?;
                output::line(name)
            })),
            (true, [name]) => {
                containers.start(name, self.interactive).map(ExitCode::from).map_err(with_exit_code)
            }
            (true, _) => Err(Failure::new("only one container can run in the foreground")),
        }
    }
}
