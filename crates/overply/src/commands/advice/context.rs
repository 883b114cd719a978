//! `overply context`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use overply_context::IgnoreFile;
use overply_lint::{Part, Reason, summarize, why};
use overply_text::{Bytes, Count, Printable, counted};
use overply_tree::TreePath;
use serde_json::json;

use super::directory::{check_is_directory, open_context};
use crate::dockerfile::Dockerfile;
use crate::failure::Failure;
use crate::output::{self, Table};

/// Show what a build would copy from a context, largest and most numerous first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  overply context
  overply context --why node_modules/left-pad/index.js")]
pub struct Args {
    /// The directory that COPY reads from
    #[arg(default_value = ".")]
    context: PathBuf,

    /// The Dockerfile, whose own ignore file applies if it has one [default: CONTEXT/Dockerfile]
    #[arg(short, long)]
    file: Option<PathBuf>,

    /// Name the ignore line that decides about PATH, which is relative to the context
    #[arg(long, value_name = "PATH")]
    why: Option<PathBuf>,

    /// The length of each list
    #[arg(long, value_name = "N", default_value_t = 10, conflicts_with = "why")]
    top: usize,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<(), Failure> {
        check_is_directory(&self.context)?;
        if let Some(file) = self.file.as_ref().filter(|file| *file != Path::new("-")) {
            file.metadata()
                .map_err(|error| Failure::new(format!("cannot read {}: {error}", file.display())))?;
        }
        let dockerfile = self.file.clone().or_else(|| Dockerfile::find(&self.context));
        let ignore = IgnoreFile::find(&self.context, dockerfile.as_deref())?;
        let name =
            ignore.path.as_ref().map(|path| path.strip_prefix(".").unwrap_or(path).display().to_string());
        match &self.why {
            Some(path) => self.print_reason(&self.within_context(path)?, &ignore, name.as_deref()),
            None => self.print_summary(&ignore, name.as_deref()),
        }
    }

    fn print_summary(&self, ignore: &IgnoreFile, ignore_name: Option<&str>) -> Result<(), Failure> {
        let summary = summarize(&open_context(&self.context, ignore)?, self.top)?;
        if self.json {
            let mut object = json!(summary);
            object["ignore_file"] = json!(ignore_name);
            return output::json(&object);
        }
        let rules =
            ignore_name.map_or("with no ignore file".to_owned(), |name| format!("after {}", Printable(name)));
        output::line(format_args!("{} ({}), {rules}", counted(summary.files, "file"), Bytes(summary.bytes)))?;
        print_parts("LARGEST", &summary.largest)?;
        print_parts("MOST NUMEROUS", &summary.most_numerous)
    }

    fn within_context(&self, path: &Path) -> Result<TreePath, Failure> {
        let roots = [std::path::absolute(&self.context)?, self.context.canonicalize()?];
        let relative = roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path);
        let descend = |depth: usize, component| match component {
            Component::ParentDir => depth.checked_sub(1),
            Component::Normal(_) => Some(depth + 1),
            _ => Some(depth),
        };
        match relative.components().try_fold(0, descend) {
            Some(_) => Ok(TreePath::new(relative.as_os_str().as_bytes())),
            None => Err(Failure::new(format!("{} is outside the context", path.display()))),
        }
    }

    fn print_reason(
        &self,
        path: &TreePath,
        ignore: &IgnoreFile,
        ignore_name: Option<&str>,
    ) -> Result<(), Failure> {
        let reason = why(&ignore.rules, path);
        let metadata = self.context.join(path.as_path()).symlink_metadata();
        let name = path.as_path().display().to_string();
        if self.json {
            let mut object = json!(reason);
            object["ignore_file"] = json!(ignore_name);
            object["path"] = json!(name);
            object["exists"] = json!(metadata.is_ok());
            return output::json(&object);
        }
        let verb = if metadata.is_ok() { "is" } else { "does not exist, and would be" };
        output::line(Printable(&format!("{name} {verb} {}", verdict(&reason, ignore_name))))?;
        if reason.has_exceptions && metadata.is_ok_and(|metadata| metadata.is_dir()) {
            output::line("A later line with `!` may bring back some of what is in it.")?;
        }
        Ok(())
    }
}

fn verdict(reason: &Reason, ignore_name: Option<&str>) -> String {
    let state = if reason.excluded { "excluded" } else { "included" };
    match (ignore_name, reason.line.zip(reason.pattern.as_ref())) {
        (Some(name), Some((line, pattern))) => format!("{state} by line {line} of {name}: {pattern}"),
        (Some(name), None) => format!("{state}: no line of {name} matches it"),
        (None, _) => format!("{state}: there is no ignore file"),
    }
}

fn print_parts(heading: &str, parts: &[Part]) -> Result<(), Failure> {
    if parts.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(&[">SIZE", ">FILES", heading]);
    for part in parts {
        table.row([Bytes(part.bytes).to_string(), Count(part.files).to_string(), part.path.clone()]);
    }
    output::line(format_args!("\n{table}"))
}
