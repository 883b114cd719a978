//! `overply logout`.

use overply_registry::registry_name;
use overply_text::Printable;

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Erase the saved login to a registry
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply logout registry.example")]
pub struct Logout {
    /// The registry
    #[arg(default_value = "docker.io")]
    server: String,
}

impl Logout {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let existed = app.registry()?.logout(&self.server)?;
        let outcome = if existed { "Removing login credentials for" } else { "Not logged in to" };
        output::line(format_args!("{outcome} {}", Printable(&registry_name(&self.server))))
    }
}
