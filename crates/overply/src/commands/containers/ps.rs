//! `overply ps`.

use std::process::ExitCode;

use overply_containers::{Container, Containers, Mount, Source, State, Status, Verdict};
use overply_text::shortened;
use serde_json::{Value, json};

use super::filter::Filter;
use crate::app::App;
use crate::commands::times::{in_listing, rfc_3339, since};
use crate::failure::Failure;
use crate::output::{self, Table};
use crate::template::Template;

const COMMAND_WIDTH: usize = 30;
const HEADINGS: [(&str, &str); 3] =
    [("ID", "CONTAINER ID"), ("CreatedAt", "CREATED AT"), ("RunningFor", "CREATED")];

/// List containers, the newest first
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  overply ps -a\n  overply ps --filter health=healthy --format '{{.Names}} {{.Ports}}'"
)]
pub struct Ps {
    /// List stopped containers too
    #[arg(short, long)]
    all: bool,

    /// List only so many of the newest, stopped or not
    #[arg(short = 'n', long, value_name = "NUMBER")]
    last: Option<usize>,

    /// List only the newest, stopped or not
    #[arg(short, long)]
    latest: bool,

    /// id, name, label, status, exited, health, ancestor, volume, publish, expose, before or since, as KEY=VALUE
    #[arg(short, long, value_name = "CONDITION")]
    filter: Vec<String>,

    /// Print each with a Go template, which may start with table; or json, for a line of it each
    #[arg(long, value_name = "TEMPLATE", value_parser = Template::parse_listing, conflicts_with = "json")]
    format: Option<Template>,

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
        let (containers, filter) =
            (Containers::new(app.store()?), Filter::parse(app.store()?, &self.filter)?);
        let last = self.last.or(self.latest.then_some(1));
        let all = self.all || last.is_some() || filter.implies_all();
        let listed = containers.list()?.into_iter().filter(|container| all || container.is_running());
        let listed = listed.map(|container| (containers.status(&container), container));
        let listed = listed.filter(|(status, container)| filter.admits(container, status));
        let listed: Vec<_> = listed.take(last.unwrap_or(usize::MAX)).collect();
        let rows =
            || listed.iter().map(|(status, container)| self.row(container, status)).collect::<Vec<_>>();
        if self.json {
            output::json(&listed.iter().map(|(_, container)| describe(container)).collect::<Value>())?;
        } else if self.quiet {
            listed.iter().try_for_each(|(_, container)| output::line(self.id(container)))?;
        } else if let Some(template) = self.format.as_ref().filter(|template| !template.is_default_table()) {
            template.print_rows(&rows(), &HEADINGS)?;
        } else {
            let mut table =
                Table::new(&["CONTAINER ID", "IMAGE", "COMMAND", "CREATED", "STATUS", "PORTS", "NAMES"]);
            for row in rows() {
                let fields = ["ID", "Image", "Command", "RunningFor", "Status", "Ports", "Names"];
                table.row(fields.map(|field| row[field].as_str().unwrap_or_default().to_owned()));
            }
            output::line(table)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// With the fields of Docker's templates.
    fn row(&self, container: &Container, status: &Status) -> Value {
        let labels: Vec<_> =
            container.service.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mounts: Vec<_> = container.mounts.iter().filter_map(mount_name).collect();
        let is_published = |name: &&String| status.ports.iter().any(|port| port.name() == **name);
        let exposed =
            container.service.exposed.iter().filter(|name| container.is_running() && !is_published(name));
        let published = status.ports.iter().map(|port| format!("{}->{}", port.host, port.name()));
        json!({
            "ID": self.id(container),
            "Names": container.name,
            "Image": container.image,
            "Command": self.command(container),
            "CreatedAt": in_listing(container.created),
            "RunningFor": format!("{} ago", since(container.created)),
            "State": container.state_name(),
            "Status": summary(container, status),
            "Ports": exposed.cloned().chain(published).collect::<Vec<_>>().join(", "),
            "Labels": labels.join(","),
            "Mounts": mounts.join(","),
            "Networks": container.network,
        })
    }

    fn id(&self, container: &Container) -> String {
        if self.no_trunc { &container.id } else { container.short_id() }.to_owned()
    }

    fn command(&self, container: &Container) -> String {
        let command = container.argv().join(" ");
        if self.no_trunc { command } else { shortened(&command, COMMAND_WIDTH).into() }
    }
}

fn mount_name(mount: &Mount) -> Option<String> {
    match &mount.source {
        Source::Bind { source } => Some(source.to_string_lossy().into()),
        _ => mount.volume_name().map(String::from),
    }
}

fn summary(container: &Container, status: &Status) -> String {
    let health = status.health.as_ref().map_or("", |health| match health.status {
        Verdict::Starting => " (health: starting)",
        Verdict::Healthy => " (healthy)",
        Verdict::Unhealthy => " (unhealthy)",
    });
    match container.state {
        _ if container.started == 0 => "Created".into(),
        State::Running => format!("Up {}{health}", since(container.started)),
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
        "started": (container.started != 0).then(|| rfc_3339(container.started)),
        "finished": container.state.finished().map(rfc_3339),
        "state": container.state_name(),
        "exit_code": container.state.exit_code(),
    })
}
