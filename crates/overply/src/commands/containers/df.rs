//! `overply df`.

use std::process::ExitCode;

use overply_containers::Containers;
use overply_text::{Bytes, Count};
use serde_json::json;

use crate::app::App;
use crate::failure::Failure;
use crate::output::{self, Table};

/// Show the disk space that images, containers, volumes and the cache take
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply df")]
pub struct Df {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Df {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let store = app.store()?;
        let space = Containers::new(store).space()?;
        let pool = store.collector().pool_size()?;
        let kinds = [("images", space.images), ("containers", space.containers), ("volumes", space.volumes)];
        if self.json {
            let mut report = json!({ "cache": { "bytes": space.cache_bytes }, "pool_bytes": pool });
            for (name, kind) in kinds {
                report[name] = json!({ "count": kind.count, "in_use": kind.in_use, "bytes": kind.bytes });
            }
            output::json(&report)?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut table = Table::new(&["KIND", ">COUNT", ">IN USE", ">SIZE"]);
        for (name, kind) in kinds {
            let [count, in_use] = [kind.count, kind.in_use].map(|count| Count(count as u64).to_string());
            table.row([name.into(), count, in_use, Bytes(kind.bytes).to_string()]);
        }
        table.row(["cache".into(), String::new(), String::new(), Bytes(space.cache_bytes).to_string()]);
        output::line(table)?;
        if let Some(bytes) = pool {
            output::line(format_args!(
                "\nThe pool, which holds unpacked layers, takes {} on the host.",
                Bytes(bytes)
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
