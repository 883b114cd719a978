//! `overply commit`.

use std::process::ExitCode;

use overply_containers::Containers;
use overply_image::Reference;

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Make an image of a container, and print its ID
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply commit -c 'CMD [\"serve\"]' db app:seeded")]
pub struct Commit {
    /// The image's author
    #[arg(short, long)]
    author: Option<String>,

    /// A comment for the image's history
    #[arg(short, long)]
    message: Option<String>,

    /// Apply a Dockerfile instruction, such as ENV or CMD, to the image
    #[arg(short, long, value_name = "INSTRUCTION")]
    change: Vec<String>,

    /// Its name, its ID or the start of its ID
    container: String,

    /// The image's name
    #[arg(value_name = "NAME[:TAG]")]
    name: Option<String>,
}

impl Commit {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let name = self.name.as_deref().map(Reference::parse).transpose()?;
        if let Some(name) = name.as_ref().filter(|name| name.digest().is_some()) {
            return Err(Failure::new(format!("cannot name an image {}: it has a digest", name.familiar())));
        }
        let store = app.store()?;
        let containers = Containers::new(store);
        let commit = overply_containers::Commit {
            author: self.author.unwrap_or_default(),
            message: self.message.unwrap_or_default(),
            changes: self.change,
        };
        let image = containers.commit(&containers.find(&self.container)?, commit)?;
        let _naming = store.images().lock_names()?;
        store.images().add(std::slice::from_ref(&image), name.as_slice())?;
        store.flush()?;
        output::line(image.id())?;
        Ok(ExitCode::SUCCESS)
    }
}
