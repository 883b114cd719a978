//! `overply completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;
use crate::failure::Failure;
use crate::output;

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  overply completions bash > ~/.local/share/bash-completion/completions/overply
  overply completions fish > ~/.config/fish/completions/overply.fish")]
pub struct Args {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<(), Failure> {
        // Not straight to stdout: the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "overply", &mut script);
        output::line(String::from_utf8_lossy(&script).trim_end())
    }
}
