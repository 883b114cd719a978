//! `overply commit`.

use std::process::ExitCode;

use overply_containers::Containers;
use overply_images::parse_tag;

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

    /// Pause a running container while its files are copied
    #[arg(short, long, default_value = "true", default_missing_value = "true", value_name = "BOOL")]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    pause: bool,

    /// Its name, its ID or the start of its ID
    container: String,

    /// The image's name
    #[arg(value_name = "NAME[:TAG]")]
    name: Option<String>,
}

impl Commit {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let commit = overply_containers::Commit {
            name: self.name.as_deref().map(parse_tag).transpose()?,
            author: self.author.unwrap_or_default(),
            message: self.message.unwrap_or_default(),
            changes: self.change,
            pause: self.pause,
        };
        let containers = Containers::new(app.store()?);
        output::line(containers.commit(&containers.find(&self.container)?, commit)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
