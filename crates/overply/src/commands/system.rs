//! `overply version` and `overply info`. Their fields have Docker's names, so that its scripts can read them.

use std::process::ExitCode;

use overply_containers::{Checkup, Containers, State};
use overply_image::Platform;
use overply_text::Printable;
use serde_json::{Value, json};

use crate::app::App;
use crate::failure::Failure;
use crate::output;
use crate::template::Template;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the version and the platform
    #[command(after_help = "Example:\n  overply version")]
    Version(Style),
    /// Show the store, its engine and what it holds; `overply doctor` says why
    #[command(after_help = "Example:\n  overply info")]
    Info(Style),
}

#[derive(clap::Args)]
pub struct Style {
    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Print with a Go template
    #[arg(short, long, value_name = "TEMPLATE", value_parser = Template::parse, conflicts_with = "json")]
    format: Option<Template>,
}

impl Command {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        match self {
            Self::Version(style) => {
                let Platform { os, architecture, .. } = Platform::host();
                let own = json!({"Name": "overply", "Version": VERSION, "Os": os, "Arch": architecture});
                // One program is both.
                style.print(&json!({"Client": own, "Server": own}), &own)?;
            }
            Self::Info(style) => {
                let info = info(app)?;
                style.print(&info, &info)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Style {
    /// `lines` is what people are shown of `report`.
    fn print(&self, report: &Value, lines: &Value) -> Result<(), Failure> {
        if self.json {
            return output::json(report);
        }
        if let Some(template) = &self.format {
            return output::line(template.render(report)?);
        }
        lines.as_object().into_iter().flatten().try_for_each(|(name, value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            output::line(format_args!("{name}: {}", Printable(&value)))
        })
    }
}

fn info(app: &App) -> Result<Value, Failure> {
    let (store, kernel) = (app.store()?, rustix::system::uname());
    let containers = Containers::new(store).list()?;
    let running = containers.iter().filter(|container| container.state == State::Running).count();
    Ok(json!({
        "ServerVersion": VERSION,
        "DockerRootDir": store.root().to_string_lossy(),
        "Driver": Checkup::of(store)?.engine.map_or("none".to_owned(), |engine| engine.to_string()),
        "Images": app.images()?.list()?.len(),
        "Containers": containers.len(),
        "ContainersRunning": running,
        "ContainersStopped": containers.len() - running,
        "OSType": "linux",
        "Architecture": kernel.machine().to_string_lossy(),
        "KernelVersion": kernel.release().to_string_lossy(),
        "Name": kernel.nodename().to_string_lossy(),
        "NCPU": std::thread::available_parallelism().map_or(1, usize::from),
    }))
}
