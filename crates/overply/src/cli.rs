//! The top of the command line.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};
use overply_containers::NOT_STARTED;

use crate::aliases::{self, Expanded};
use crate::commands::Command;
use crate::globals::Globals;
use crate::{output, unsupported};

/// Builds Dockerfiles and runs containers, without a daemon and without copying what only moves
///
/// Docker's longer names work too: `buildx build`, `image ls`, `container rm`, `system df` and the like.
#[derive(clap::Parser)]
#[command(name = "overply", version, after_help = "Example:\n  overply build -t app .", max_term_width = 110)]
// As in Docker, a flag may be repeated, and the last value counts.
#[command(args_override_self = true)]
pub struct Cli {
    #[command(flatten)]
    pub globals: Globals,
    #[command(subcommand)]
    pub command: Command,
}

/// Where there is no command to run, it prints why, and gives the code to exit with.
pub fn parse(arguments: Vec<OsString>) -> Result<Cli, ExitCode> {
    match aliases::expand(arguments).map_err(output::report)? {
        Expanded::Arguments(arguments) => {
            Cli::try_parse_from(&arguments).map_err(|error| report_usage(&error, &arguments))
        }
        Expanded::Help(text) => Err(output::line(text).map_or_else(output::report, |()| ExitCode::SUCCESS)),
    }
}

/// Prints the help, the version, or what is wrong with the command line.
fn report_usage(error: &clap::Error, arguments: &[OsString]) -> ExitCode {
    let lenient = Cli::command().ignore_errors(true).try_get_matches_from(arguments).unwrap_or_default();
    let command = lenient.subcommand_name().unwrap_or_default();
    // As in Docker, a bad flag of `run` gives 125, so that it is not taken for the command's own exit code.
    let code = if error.use_stderr() && command == "run" { NOT_STARTED } else { error.exit_code() as u8 };
    let unknown = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
    if let Some(refusal) = unknown.and_then(|flag| unsupported::refusal(command, &flag.to_string())) {
        return output::report(refusal.exit_code(code));
    }
    let name = error.get(ContextKind::InvalidSubcommand).filter(|_| command.is_empty());
    if let Some(refusal) = name.and_then(|name| unsupported::missing_command(&name.to_string())) {
        return output::report(refusal.exit_code(code));
    }
    let (text, public) = (error.to_string(), overply_text::redact_urls(&error.to_string()));
    if error.use_stderr() && public != text {
        output::status(format_args!("{}", public.trim_end()));
        return ExitCode::from(code);
    }
    // A reader that has seen enough is no failure.
    let _ = error.print();
    ExitCode::from(code)
}

#[cfg(test)]
mod tests {
    use overply_dockerfile::{Expander, Variables};

    use super::*;
    use crate::commands::manual::{markdown, pages};

    struct AnyPath;

    impl Variables for AnyPath {
        fn value(&self, _: &str) -> Option<&str> {
            Some("/path")
        }
    }

    #[test]
    fn every_help_has_an_example_that_parses() {
        let mut faults = Vec::new();
        for command in pages::with_descendants(&pages::complete(Cli::command())) {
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
