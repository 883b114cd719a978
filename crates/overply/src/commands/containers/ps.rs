//! `overply ps`.

use std::process::ExitCode;

use overply_containers::{Container, Containers, State};
use overply_text::shortened;
use serde_json::{Value, json};

use crate::app::App;
use crate::commands::times::{rfc_3339, since};
use crate::failure::Failure;
use crate::output::{self, Table};

const COMMAND_WIDTH: usize = 30;

/// List containers, the newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply ps -a")]
pub struct Ps {
    /// List stopped containers too
    #[arg(short, long)]
    all: bool,

    /// Print only the IDs
    #[arg(short, long, conflicts_with = "json")]
    quiet: bool,

    /// Do not shorten IDs and commands
    #[arg(long)]
    no_trunc: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Ps {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let mut containers = Containers::new(app.store()?).list()?;
        containers.retain(|container| self.all || container.state == State::Running);
        if self.json {
            output::json(&containers.iter().map(describe).collect::<Value>())?;
        } else if self.quiet {
            containers.iter().try_for_each(|container| output::line(self.id(container)))?;
        } else {
            let mut table = Table::new(&["CONTAINER ID", "IMAGE", "COMMAND", "CREATED", "STATUS", "NAME"]);
            for container in &containers {
                table.row([
                    self.id(container),
                    container.image.clone(),
                    self.command(container),
                    format!("{} ago", since(container.created)),
                    status(container),
                    container.name.clone(),
                ]);
            }
            output::line(table)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn id(&self, container: &Container) -> String {
        if self.no_trunc { &container.id } else { container.short_id() }.to_owned()
    }

    fn command(&self, container: &Container) -> String {
        let command = container.argv().join(" ");
        if self.no_trunc { command } else { shortened(&command, COMMAND_WIDTH).into() }
    }
}

fn status(container: &Container) -> String {
    match container.state {
        State::Running => format!("Up {}", since(container.started)),
        State::Exited { code, finished: Some(time) } => format!("Exited ({code}) {} ago", since(time)),
        State::Exited { code, finished: None } => format!("Exited ({code})"),
    }
}

fn describe(container: &Container) -> Value {
    json!({
        "id": container.id,
        "name": container.name,
        "image": container.image,
        "image_id": container.image_id,
        "command": container.argv(),
        "created": rfc_3339(container.created),
        "started": rfc_3339(container.started),
        "finished": container.state.finished().map(rfc_3339),
        "state": container.state.name(),
        "exit_code": container.state.exit_code(),
    })
}
