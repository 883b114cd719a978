//! `overply volume`.

use std::process::ExitCode;

use overply_containers::{Containers, Error};
use overply_text::Bytes;
use serde_json::{Value, json};

use crate::app::App;
use crate::commands::times::{rfc_3339, since};
use crate::failure::Failure;
use crate::output::{self, Table};

/// List, create, inspect and remove volumes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply volume ls")]
pub struct Volume {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List volumes
    #[command(alias = "list", after_help = "Example:\n  overply volume ls --json")]
    Ls {
        /// Print only the names
        #[arg(short, long, conflicts_with = "json")]
        quiet: bool,

        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Create a volume unless it exists, and print its name
    #[command(after_help = "Example:\n  overply volume create data")]
    Create {
        /// Without one, the volume is anonymous
        name: Option<String>,
    },
    /// Print all that is known of volumes, as JSON
    #[command(after_help = "Example:\n  overply volume inspect data")]
    Inspect {
        /// Print JSON, as without it
        #[arg(long)]
        json: bool,

        /// The volumes' names
        #[arg(required = true, value_name = "VOLUME")]
        names: Vec<String>,
    },
    /// Remove volumes that no container uses, with their data
    #[command(alias = "remove", after_help = "Example:\n  overply volume rm data")]
    Rm {
        /// Ignore a volume that does not exist
        #[arg(short, long)]
        force: bool,

        /// The volumes' names
        #[arg(required = true, value_name = "VOLUME")]
        names: Vec<String>,
    },
}

impl Volume {
    pub fn creates(&self) -> bool {
        matches!(self.action, Action::Create { .. })
    }

    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let containers = Containers::new(app.store()?);
        match self.action {
            Action::Ls { quiet: true, .. } => {
                containers.volumes()?.iter().try_for_each(|volume| output::line(&volume.name))?;
            }
            Action::Ls { json, .. } => list(containers, json)?,
            Action::Create { name } => output::line(containers.create_volume(name.as_deref())?)?,
            Action::Inspect { names, .. } => return inspect(containers, &names),
            Action::Rm { force, names } => {
                return Ok(output::for_each(&names, |name| match containers.remove_volume(name) {
                    Ok(()) => output::line(name),
                    Err(Error::NoSuchVolume(_)) if force => Ok(()),
                    Err(error) => Err(error.into()),
                }));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn list(containers: Containers<'_>, json: bool) -> Result<(), Failure> {
    let all = containers.list()?;
    let (mut table, mut described) = (Table::new(&["NAME", "CREATED", ">SIZE", "USED BY"]), Vec::new());
    for volume in containers.volumes()? {
        let users = all.iter().filter(|container| container.uses_volume(&volume.name));
        let users: Vec<&str> = users.map(|container| container.name.as_str()).collect();
        let size = containers.volume_size(&volume.name);
        described.push(json!({
            "name": volume.name,
            "anonymous": volume.anonymous,
            "created": rfc_3339(volume.created),
            "path": containers.volume_path(&volume.name).to_string_lossy(),
            "disk_bytes": size,
            "containers": users,
        }));
        table.row([
            volume.name,
            format!("{} ago", since(volume.created)),
            Bytes(size).to_string(),
            users.join(", "),
        ]);
    }
    if json { output::json(&Value::from(described)) } else { output::line(table) }
}

fn inspect(containers: Containers<'_>, names: &[String]) -> Result<ExitCode, Failure> {
    let mut found = Vec::new();
    let code = output::for_each(names, |name| {
        let volume = containers.volume(name)?;
        found.push(json!({
            "Name": volume.name,
            "CreatedAt": rfc_3339(volume.created),
            "Mountpoint": containers.volume_path(name).to_string_lossy(),
            "Driver": "local",
            "Scope": "local",
        }));
        Ok(())
    });
    output::json(&Value::from(found))?;
    Ok(code)
}
