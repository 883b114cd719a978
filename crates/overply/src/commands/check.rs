//! `overply check`.

use std::process::ExitCode;

use overply_store::Problem;
use overply_text::{Count, Printable};
use serde_json::json;

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Verify the store's database, blobs and snapshots
///
/// Exits with 1 if a problem remains.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply check --repair")]
pub struct Check {
    /// Drop what is damaged and can be made again; images, containers and volumes always stay
    #[arg(long)]
    repair: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let store = app.store()?;
        let mut findings = store.checker().check()?;
        let mut repaired = Vec::new();
        if self.repair && !findings.problems.is_empty() {
            store.checker().repair(&findings)?;
            repaired = std::mem::replace(&mut findings, store.checker().check()?).problems;
            repaired.retain(|problem| !findings.problems.contains(problem));
        }
        let (records, blobs, snapshots) = (findings.records, findings.blobs, findings.snapshots);
        if self.json {
            output::json(&json!({
                "checked": { "records": records, "blobs": blobs, "snapshots": snapshots },
                "problems": findings.problems,
                "repaired": repaired,
            }))?;
        } else {
            repaired.iter().try_for_each(|problem| print("repaired", problem))?;
            findings.problems.iter().try_for_each(|problem| print("damaged", problem))?;
            let [records, blobs, snapshots, problems] =
                [records, blobs, snapshots, findings.problems.len() as u64].map(Count);
            output::line(format_args!(
                "Records: {records}, blobs: {blobs}, snapshots: {snapshots}, problems: {problems}"
            ))?;
        }
        let Some(first) = findings.problems.first() else { return Ok(ExitCode::SUCCESS) };
        output::hint(if first.kind == "database" {
            "the database cannot be repaired: copy volumes/ out of the store, and start a new one"
        } else if self.repair {
            "remove the damaged images and containers, run `overply check --repair` again, and then pull or build them anew"
        } else {
            "`overply check --repair` drops what can be made again"
        });
        Ok(ExitCode::FAILURE)
    }
}

fn print(state: &str, Problem { kind, name, detail }: &Problem) -> Result<(), Failure> {
    output::line(Printable(&format!("{state}: {kind} {name}: {detail}")))
}
