//! `overply tag`.

use crate::app::App;
use crate::failure::Failure;

/// Give an image another name
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply tag app registry.example/team/app:1.0")]
pub struct Tag {
    /// A name or an ID
    source: String,

    /// The new name, which leaves any image that has it now
    #[arg(value_name = "NAME[:TAG]")]
    target: String,
}

impl Tag {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        Ok(app.images()?.tag(&self.source, &self.target)?)
    }
}
