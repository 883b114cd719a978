//! `--check`.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, FromArgMatches};
use overply_plan::Violation;
use overply_text::counted;

use super::args::Build;
use crate::commands::advice::lint;
use crate::failure::Failure;
use crate::output;
use crate::snippet::{Note, Severity, SourceFile, wants_colour};

/// Only Docker's checks fail it, so that a pipeline which passes with Docker goes on passing.
pub fn report(args: &Build, violations: &[Violation], source: &SourceFile) -> Result<ExitCode, Failure> {
    let colour = wants_colour(&std::io::stdout());
    for &Violation { span, rule, message } in violations {
        let note = Note { severity: Severity::Warning, code: Some(rule), message, span, help: None };
        output::line(format_args!("{}\n", source.render(&note, colour)))?;
    }
    output::line(format_args!("Docker's checks: {}", counted(violations.len() as u64, "warning")))?;
    lint(args)?;
    Ok(if violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// It reads a directory, and standard input has been used up.
fn lint(args: &Build) -> Result<(), Failure> {
    if !args.context.is_dir() || args.file.as_ref().is_some_and(|file| file.as_os_str() == "-") {
        return Ok(());
    }
    let mut words: Vec<OsString> = vec!["lint".into(), "--fail-on=never".into()];
    words.extend(args.file.iter().flat_map(|file| ["--file".into(), file.into()]));
    words.extend(args.target.iter().map(|target| format!("--target={target}").into()));
    words.extend(args.build_arg.iter().map(|argument| format!("--build-arg={argument}").into()));
    words.extend(["--".into(), args.context.clone().into()]);
    let matches = lint::Args::augment_args(clap::Command::new("lint")).try_get_matches_from(words)?;
    lint::Args::from_arg_matches(&matches)?.run().map(drop)
}
