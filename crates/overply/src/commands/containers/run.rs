//! `overply run` and `overply create`.

use std::process::ExitCode;

use overply_containers::{Containers, NOT_STARTED};

use super::settings::Settings;
use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Run a command in a new container
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  overply run --rm -it -v data:/data debian bash\n  \
                        overply run -d --name db -p 127.0.0.1:5432:5432 seeded-db")]
// As in Docker, -h is the host name.
#[command(disable_help_flag = true)]
pub struct Run {
    /// Run it in the background, and print its ID
    #[arg(short, long)]
    detach: bool,

    #[command(flatten)]
    settings: Settings,
}

impl Run {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        if self.detach {
            return output::line(self.settings.make(app, Containers::run_detached)?.id)
                .map(|()| ExitCode::SUCCESS);
        }
        self.settings.process.check_terminal().map_err(|failure| failure.exit_code(NOT_STARTED))?;
        self.settings.make(app, Containers::run).map(ExitCode::from)
    }
}

/// Make a container without starting it, and print its ID
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply create --name db seeded-db", disable_help_flag = true)]
pub struct Create {
    #[command(flatten)]
    settings: Settings,
}

impl Create {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let container =
            self.settings.make(app, Containers::create).map_err(|failure| failure.exit_code(1))?;
        output::line(container.id).map(|()| ExitCode::SUCCESS)
    }
}
