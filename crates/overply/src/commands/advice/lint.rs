//! `overply lint`.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use overply_context::IgnoreFile;
use overply_image::Platform;
use overply_lint::{Finding, Fixed, Level, LintError, report};
use overply_plan::Options;
use overply_text::{Printable, counted};

use super::directory::{check_is_directory, open_context};
use crate::dockerfile::{self, Dockerfile};
use crate::failure::Failure;
use crate::output;
use crate::snippet::{Note, Severity, SourceFile};

/// Apart from 1, so that a pipeline can tell findings from a check that did not run.
const COULD_NOT_CHECK: u8 = 2;

/// Find what makes a Dockerfile slow or its image large on Docker
///
/// Follows the context's files through the Dockerfile, and measures each instruction that copies them again
/// or leaves them behind in a layer. The exit status is 1 for findings, and 2 if lint could not run.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  overply lint
  overply lint --diff
  overply lint -f docker/Dockerfile --format github --fail-on error .")]
pub struct Args {
    /// The directory that COPY reads from
    #[arg(default_value = ".")]
    context: PathBuf,

    /// The Dockerfile, or - for standard input [default: CONTEXT/Dockerfile]
    #[arg(short, long)]
    file: Option<PathBuf>,

    /// The stage that is shipped [default: the last]
    #[arg(long, value_name = "STAGE")]
    target: Option<String>,

    /// Set an ARG; without a value, take it from the environment
    #[arg(long, value_name = "NAME[=VALUE]")]
    build_arg: Vec<String>,

    /// The platform that the image is for, such as linux/arm64 [default: this machine's]
    #[arg(long, value_parser = Platform::parse)]
    platform: Option<Platform>,

    /// How to print the findings
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,

    /// The lowest level that gives exit status 1
    #[arg(long, value_enum, ignore_case = true, default_value = "warning", value_name = "LEVEL")]
    fail_on: FailOn,

    /// Rewrite the Dockerfile where the image stays the same, and report what is left
    #[arg(long)]
    fix: bool,

    /// Print what --fix would change as a patch, and exit with 1 if there is one
    #[arg(long, conflicts_with_all = ["fix", "format", "fail_on"])]
    diff: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Github,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Error,
    Warning,
    Note,
    Never,
}

impl FailOn {
    fn includes(self, level: Level) -> bool {
        match self {
            Self::Error => level >= Level::Error,
            Self::Warning => level >= Level::Warning,
            Self::Note => true,
            Self::Never => false,
        }
    }
}

impl Args {
    pub fn run(self) -> Result<ExitCode, Failure> {
        let passes = self.check().map_err(|failure| failure.exit_code(COULD_NOT_CHECK))?;
        Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn check(&self) -> Result<bool, Failure> {
        check_is_directory(&self.context)?;
        let Dockerfile { path, source, is_verbatim } = Dockerfile::read(self.file.as_deref(), &self.context)?;
        let context = open_context(&self.context, &IgnoreFile::find(&self.context, path.as_deref())?)?;
        let options = Options {
            target: self.target.clone(),
            build_args: dockerfile::build_args(&self.build_arg),
            target_platform: self.platform.clone(),
            ..Options::new(Platform::host())
        };
        let failure = |error| match error {
            LintError::Dockerfile(error) => dockerfile::fault_in(&source, error),
            LintError::Context(error) => error.into(),
        };
        if !self.fix && !self.diff {
            let findings = overply_lint::lint(&source.text, &context, &options).map_err(failure)?;
            return self.report(&findings, &source, path.as_deref());
        }

        let Fixed { source: text, applied, findings } =
            overply_lint::fix(&source.text, &context, &options).map_err(failure)?;
        if applied > 0 && !is_verbatim {
            let message = format!("a rewrite would spoil the comments of {} that are not UTF-8", source.name);
            return Err(Failure::new(message).hint("save it as UTF-8"));
        }
        if self.diff {
            print_patch(&report::diff(&source.name, &source.text, &text))?;
            return Ok(applied == 0);
        }
        let path =
            path.ok_or_else(|| Failure::new("--fix cannot rewrite standard input").hint("use --diff"))?;
        if applied > 0 {
            overwrite(&path, &source.text, &text)
                .map_err(|error| Failure::new(format!("cannot write {}: {error}", source.name)))?;
            output::status(format_args!(
                "{}: made {}",
                Printable(&source.name),
                counted(applied as u64, "rewrite")
            ));
        }
        self.report(&findings, &SourceFile { text: text.into(), ..source }, Some(&path))
    }

    /// Returns whether the findings are all below `--fail-on`.
    fn report(
        &self,
        findings: &[Finding],
        source: &SourceFile,
        path: Option<&Path>,
    ) -> Result<bool, Failure> {
        let print = |render: fn(&[Finding], &str, &str) -> String, name: Option<String>| {
            render(findings, name.as_ref().unwrap_or(&source.name), &source.text)
                .lines()
                .try_for_each(output::line)
        };
        match self.format {
            Format::Text => print_text(findings, source),
            Format::Json => print(report::json, None),
            Format::Sarif => print(report::sarif, path.and_then(in_repository)),
            Format::Github => print(report::github, path.and_then(in_repository)),
        }?;
        Ok(!findings.iter().any(|finding| self.fail_on.includes(finding.level)))
    }
}

/// The path from the top of its git repository, or else from the working directory, which is how GitHub finds a file.
fn in_repository(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let repository = path.ancestors().skip(1).find(|directory| directory.join(".git").exists());
    let top = repository.map(Path::to_owned).or_else(|| std::env::current_dir().ok())?;
    Some(path.strip_prefix(top).unwrap_or(&path).display().to_string())
}

fn print_text(findings: &[Finding], source: &SourceFile) -> Result<(), Failure> {
    let colour = crate::snippet::wants_colour(&io::stdout());
    for Finding { rule, level, span, message, help, .. } in findings {
        let severity = match level {
            Level::Error => Severity::Error,
            Level::Warning => Severity::Warning,
            Level::Note => Severity::Note,
        };
        let note = Note { severity, code: Some(rule.name()), message, span: *span, help: Some(help) };
        output::line(format_args!("{}\n", source.render(&note, colour)))?;
    }
    output::line(format_args!("{}: {}", Printable(&source.name), totals(findings)))
}

fn totals(findings: &[Finding]) -> String {
    let count = |level: Level| {
        let count = findings.iter().filter(|finding| finding.level == level).count();
        (count > 0).then(|| counted(count as u64, level.name()))
    };
    let levels: Vec<String> =
        [Level::Error, Level::Warning, Level::Note].into_iter().filter_map(count).collect();
    match findings.iter().filter(|finding| !finding.fix.is_empty()).count() {
        _ if findings.is_empty() => "no findings".to_owned(),
        0 => levels.join(", "),
        fixable => format!("{}; --fix mends {fixable}, and --diff shows how", levels.join(", ")),
    }
}

/// `patch` needs the bytes as they are, and a terminal needs them escaped.
fn print_patch(patch: &str) -> Result<(), Failure> {
    if !io::IsTerminal::is_terminal(&io::stdout()) {
        return patch.split_terminator('\n').try_for_each(output::line);
    }
    patch.lines().try_for_each(|line| output::line(Printable(&line.replace('\t', "    "))))
}

/// In place, to keep the owner, mode and links. A full disk leaves the old text.
fn overwrite(path: &Path, old: &str, new: &str) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    let write =
        |text: &str| file.write_all_at(text.as_bytes(), 0).and_then(|()| file.set_len(text.len() as u64));
    write(new).or_else(|error| write(old).and(Err(error)))
}
