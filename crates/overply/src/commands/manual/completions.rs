//! `overply completions`.

use clap::{Arg, Command};
use clap_complete::Shell;

use super::pages::with_descendants;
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
    pub fn run(self, mut root: Command) -> Result<(), Failure> {
        // Not straight to stdout: the generator panics on a closed pipe.
        let mut bytes = Vec::new();
        clap_complete::generate(self.shell, &mut root, "overply", &mut bytes);
        let mut script = String::from_utf8_lossy(&bytes).into_owned();
        if self.shell == Shell::Zsh {
            script = escape_value_names(script, &root);
        }
        output::line(script.trim_end())
    }
}

/// The generator leaves the colon of a name like `HOST:IP` bare, and zsh runs what follows it as a command.
fn escape_value_names(script: String, root: &Command) -> String {
    let arguments = with_descendants(root).into_iter().flat_map(Command::get_arguments);
    let names = arguments.filter_map(Arg::get_value_names).flatten().filter(|name| name.contains(':'));
    names.fold(script, |script, name| {
        script.replace(&format!("]:{name}:"), &format!("]:{}:", name.replace(':', r"\:")))
    })
}
