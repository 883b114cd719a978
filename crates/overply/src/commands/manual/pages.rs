//! `overply manual`.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::markdown;
use crate::cli::Cli;
use crate::failure::Failure;
use crate::output;

/// Print the reference of every command as Markdown, or write it as man pages
#[derive(clap::Args)]
#[command(after_help = "Examples:
  overply manual | less
  overply manual --man ~/.local/share/man/man1")]
pub struct Args {
    /// Write a man page for each command into DIR
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<(), Failure> {
        let root = definition();
        let commands = with_descendants(&root);
        let Some(directory) = self.man else { return output::line(markdown::reference(&commands)) };
        write_man_pages(&commands, &directory).map_err(|error| {
            Failure::new(format!("cannot write man pages into {}: {error}", directory.display()))
        })
    }
}

fn definition() -> Command {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    root
}

pub(super) fn with_descendants(command: &Command) -> Vec<&Command> {
    let visible = command.get_subcommands().filter(|command| !command.is_hide_set());
    [command].into_iter().chain(visible.flat_map(with_descendants)).collect()
}

fn write_man_pages(commands: &[&Command], directory: &Path) -> std::io::Result<()> {
    fs::create_dir_all(directory)?;
    for &command in commands {
        // The generator would fill the examples as a paragraph, under the heading EXTRA.
        let man = Man::new(command.clone().after_help(None))
            .source(concat!("overply ", env!("CARGO_PKG_VERSION")))
            .manual("Overply Manual");
        let mut page = Vec::new();
        man.render(&mut page)?;
        let mut examples = Roff::new();
        examples.control("SH", ["EXAMPLES"]).control("nf", []);
        examples.text([roman(markdown::examples(command))]).control("fi", []);
        examples.to_writer(&mut page)?;
        fs::write(directory.join(man.get_filename()), page)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use overply_dockerfile::{Expander, Variables};

    use super::*;

    struct AnyPath;

    impl Variables for AnyPath {
        fn value(&self, _: &str) -> Option<&str> {
            Some("/path")
        }
    }

    #[test]
    fn every_help_has_an_example_that_parses() {
        let mut faults = Vec::new();
        for command in with_descendants(&definition()) {
            let name = markdown::full_name(command);
            let examples = markdown::examples(command).replace("\\\n", "");
            if !examples.contains(name) {
                faults.push(format!("`{name} --help` has no example"));
            }
            // What a command substitution prints is not known.
            for line in examples.lines().filter(|line| !line.contains("$(")) {
                let words = Expander::new('\\').words(line, &AnyPath).unwrap();
                let calls = words.split(|word| word.starts_with(['|', '<', '>', '&', '#', ';']));
                for call in calls.filter(|call| call.first().is_some_and(|program| program == "overply")) {
                    let error =
                        Cli::command().try_get_matches_from(call).err().filter(clap::Error::use_stderr);
                    faults.extend(error.map(|error| format!("{line}\n{error}")));
                }
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
