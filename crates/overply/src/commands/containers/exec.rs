//! `overply exec`.

use std::process::ExitCode;

use overply_containers::{Containers, ExecOptions, NOT_STARTED};

use super::process::ProcessArgs;
use crate::app::App;
use crate::failure::Failure;

/// Run a further command in a running container
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply exec -it -u postgres db psql")]
pub struct Exec {
    /// Run it in the background, and drop its output
    #[arg(short, long)]
    detach: bool,

    #[command(flatten)]
    process: ProcessArgs,

    /// The container's name or ID, then the command and its arguments
    #[arg(required = true, trailing_var_arg = true, num_args = 2.., value_names = ["CONTAINER", "COMMAND"])]
    words: Vec<String>,
}

impl Exec {
    pub fn run(mut self, app: &App) -> Result<ExitCode, Failure> {
        if !self.detach {
            self.process.check_terminal()?;
        }
        let name = self.words.remove(0);
        let options = ExecOptions {
            argv: self.words,
            env: self.process.variables()?,
            working_dir: self.process.workdir,
            user: self.process.user,
            terminal: self.process.tty,
            interactive: self.process.interactive,
            detach: self.detach,
        };
        Containers::new(app.store()?).exec(&name, options).map(ExitCode::from).map_err(|error| {
            // As in Docker, only a command that cannot be run has a code of its own.
            let code = Some(error.exit_code()).filter(|code| *code != NOT_STARTED).unwrap_or(1);
            Failure::from(error).exit_code(code)
        })
    }
}
