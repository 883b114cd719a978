//! `overply tag`.

use overply_image::Reference;

use super::lookup;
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
        let target = Reference::parse(&self.target)?;
        if target.digest().is_some() {
            return Err(Failure::new(format!("cannot tag as {}: a tag has no digest", self.target)));
        }
        let store = app.store()?;
        let _naming = store.images().lock_names()?;
        store.images().add(&lookup::find_all(store, &self.source)?, &[target])?;
        Ok(store.flush()?)
    }
}
