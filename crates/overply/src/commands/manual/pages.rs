//! `overply manual`.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::markdown;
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
    pub fn run(self, root: Command) -> Result<(), Failure> {
        let root = complete(root);
        let commands = with_descendants(&root);
        let Some(directory) = self.man else { return output::line(markdown::reference(&commands)) };
        write_man_pages(&commands, &directory).map_err(|error| {
            Failure::new(format!("cannot write man pages into {}: {error}", directory.display()))
        })
    }
}

pub fn complete(root: Command) -> Command {
    let mut root = root.disable_help_subcommand(true);
    root.build();
    root
}

pub fn with_descendants(command: &Command) -> Vec<&Command> {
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
