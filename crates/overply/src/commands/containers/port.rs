//! `overply port`.

use std::process::ExitCode;

use overply_containers::Containers;

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// List the ports that a running container has on the host
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply port db 5432")]
pub struct Port {
    /// Its name, its ID or the start of its ID
    container: String,

    /// Print only the host's address for this port of the container
    #[arg(value_name = "PORT[/udp]")]
    port: Option<String>,
}

impl Port {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let containers = Containers::new(app.store()?);
        let mut ports = containers.status(&containers.find(&self.container)?).ports;
        let Some(wanted) = self.port else {
            ports
                .iter()
                .try_for_each(|port| output::line(format_args!("{} -> {}", port.name(), port.host)))?;
            return Ok(ExitCode::SUCCESS);
        };
        let wanted = if wanted.contains('/') { wanted.to_ascii_lowercase() } else { wanted + "/tcp" };
        ports.retain(|port| port.name() == wanted);
        if ports.is_empty() {
            return Err(Failure::new(format!(
                "the container {:?} has not published {wanted:?}",
                self.container
            )));
        }
        ports.iter().try_for_each(|port| output::line(port.host)).map(|()| ExitCode::SUCCESS)
    }
}
