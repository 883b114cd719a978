//! What `run`, `create` and `exec` say of a command.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use overply_containers::read_env_file;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct ProcessArgs {
    /// Pass standard input to the command
    #[arg(short, long)]
    pub interactive: bool,

    /// Give the command a terminal
    #[arg(short, long)]
    pub tty: bool,

    /// Set a variable; a bare name passes its value on from here
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,

    /// Read variables from a file, one a line
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,

    /// The working directory in the container
    #[arg(short, long, value_name = "DIR")]
    pub workdir: Option<String>,

    /// The user to run as, by name or number
    #[arg(short, long, value_name = "USER[:GROUP]")]
    pub user: Option<String>,
}

impl ProcessArgs {
    pub fn variables(&self) -> Result<Vec<String>, Failure> {
        let mut variables = Vec::new();
        for file in &self.env_file {
            variables.extend(read_env_file(file)?);
        }
        variables.extend(self.env.iter().cloned());
        Ok(variables)
    }

    /// For a command that runs in the foreground.
    pub fn check_terminal(&self) -> Result<(), Failure> {
        if self.tty && self.interactive && !io::stdin().is_terminal() {
            return Err(Failure::new("the input device is not a TTY").hint("leave out -t"));
        }
        Ok(())
    }
}

/// With Docker's exit code for a command that did not start.
pub fn with_exit_code(error: overply_containers::Error) -> Failure {
    let code = error.exit_code();
    Failure::from(error).exit_code(code)
}
