//! `overply diff`.

use std::process::ExitCode;

use overply_containers::{Containers, Difference};
use overply_text::Bytes;
use overply_tree::{Cause, TreePath};
use serde_json::{Value, json};

use crate::app::App;
use crate::failure::Failure;
use crate::output::{self, Table};

/// Show what is in a container's writable layer, why, and the disk space that it takes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply diff db")]
pub struct Diff {
    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Its name, its ID or the start of its ID
    container: String,
}

impl Diff {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let containers = Containers::new(app.store()?);
        let differences = containers.diff(&containers.find(&self.container)?)?;
        if self.json {
            output::json(&differences.iter().map(describe).collect::<Value>())?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut table = Table::new(&["CHANGE", ">SIZE", ">ON DISK", "PATH"]);
        for Difference { effect, is_directory, disk_bytes, .. } in &differences {
            let slash = if *is_directory && !effect.path.is_root() { "/" } else { "" };
            let from = origin(&effect.cause).map(|from| format!(" (from {from})")).unwrap_or_default();
            table.row([
                effect.cause.to_string().replace('_', " "),
                Bytes(effect.bytes).to_string(),
                Bytes(*disk_bytes).to_string(),
                format!("{}{slash}{from}", effect.path),
            ]);
        }
        let on_disk = Bytes(differences.iter().map(|difference| difference.disk_bytes).sum());
        table.row(["total".into(), String::new(), on_disk.to_string()]);
        output::line(table)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn origin(cause: &Cause) -> Option<&TreePath> {
    match cause {
        Cause::Moved { from } => Some(from),
        _ => None,
    }
}

fn describe(Difference { effect, is_directory, disk_bytes, .. }: &Difference) -> Value {
    let absolute = |path: &TreePath| format!("/{}", String::from_utf8_lossy(path.as_bytes()));
    json!({
        "path": absolute(&effect.path),
        "change": effect.cause.to_string(),
        "from": origin(&effect.cause).map(absolute),
        "directory": is_directory,
        "entries": effect.entries,
        "bytes": effect.bytes,
        "disk_bytes": disk_bytes,
    })
}
