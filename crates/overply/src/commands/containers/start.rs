//! `overply start`.

use std::process::ExitCode;

use overply_containers::{Containers, NOT_STARTED};

use super::run::exit_as;
use crate::app::App;
use crate::failure::Failure;
use crate::unsupported::{NO_DAEMON, USE_BACKGROUND};

/// Run a stopped container again, in the foreground
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply start -a db")]
pub struct Start {
    /// Show the command's output and pass signals to it; needed unless -i is given
    #[arg(short, long)]
    attach: bool,

    /// Also pass standard input, if the container was created with -i
    #[arg(short, long)]
    interactive: bool,

    /// Its name, its ID or the start of its ID
    container: String,
}

impl Start {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        if !self.attach && !self.interactive {
            let failure = Failure::new(format!("start needs -a: {NO_DAEMON}"));
            return Err(failure.hint(USE_BACKGROUND).exit_code(NOT_STARTED));
        }
        let store = app.store().map_err(|failure| failure.exit_code(NOT_STARTED))?;
        exit_as(Containers::new(store).start(&self.container, self.interactive))
    }
}
