//! `overply rm`.

use std::process::ExitCode;

use overply_containers::{Containers, Error};

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Remove containers
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply rm -f db")]
pub struct Rm {
    /// Kill a container that is running, and ignore one that does not exist
    #[arg(short, long)]
    force: bool,

    /// Remove their anonymous volumes too
    #[arg(short, long)]
    volumes: bool,

    /// Names, IDs or the starts of IDs
    #[arg(required = true, value_name = "CONTAINER")]
    containers: Vec<String>,
}

impl Rm {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let containers = Containers::new(app.store()?);
        Ok(output::for_each(&self.containers, |name| {
            match containers.remove(name, self.force, self.volumes) {
                Ok(()) => output::line(name),
                Err(Error::NoSuchContainer(_)) if self.force => Ok(()),
                Err(error) => Err(error.into()),
            }
        }))
    }
}
