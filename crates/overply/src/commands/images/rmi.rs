//! `overply rmi`.

use std::process::ExitCode;

use overply_containers::Containers;
use overply_images::Removed;

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Remove names, and the images that are left without one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply rmi app:old")]
pub struct Rmi {
    /// Names or IDs
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<String>,

    /// Remove all names of an ID, untag an image that a container uses, and pass over unknown images
    #[arg(short, long)]
    force: bool,

    /// Accepted for Docker's sake: images have no parents here
    #[arg(long = "no-prune")]
    _no_prune: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Rmi {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let users = Containers::new(app.store()?).image_users()?;
        let (mut code, mut all) = (ExitCode::SUCCESS, Removed::default());
        for outcome in app.images()?.remove(&self.images, self.force, &users)? {
            match outcome {
                Err(error) => code = output::report(error.into()),
                Ok(removed) if self.json => {
                    all.untagged.extend(removed.untagged);
                    all.deleted.extend(removed.deleted);
                }
                Ok(Removed { untagged, deleted }) => {
                    untagged.iter().try_for_each(|name| output::line(format_args!("Untagged: {name}")))?;
                    deleted.iter().try_for_each(|id| output::line(format_args!("Deleted: {id}")))?;
                }
            }
        }
        if self.json {
            output::json(&all)?;
        }
        Ok(code)
    }
}
