//! `overply pull`.

use overply_image::{Platform, Reference};
use overply_images::{Pulled, names_to_pull};
use serde_json::json;

use crate::app::App;
use crate::failure::Failure;
use crate::{live, output};

/// Fetch an image from a registry, and unpack it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply pull debian:12")]
pub struct Pull {
    /// The image
    #[arg(value_name = "NAME[:TAG|@DIGEST]")]
    name: String,

    /// Fetch every tag of the repository
    #[arg(short, long)]
    all_tags: bool,

    /// The platform to fetch [default: DOCKER_DEFAULT_PLATFORM, or this machine's]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,

    /// Show no progress, and print only the name
    #[arg(short, long)]
    quiet: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Pull {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let (platform, mut entries) = (crate::docker_settings::platform(self.platform)?, Vec::new());
        for name in names_to_pull(app.registry()?, &self.name, self.all_tags)? {
            let Pulled { image, digest, is_new, .. } = pull(app, &name, platform.as_ref(), self.quiet)?;
            if self.json {
                entries.push(json!({
                    "name": name.familiar(),
                    "id": image.id(),
                    "digest": digest,
                    "platform": image.config.platform().to_string(),
                    "updated": is_new,
                }));
                continue;
            }
            if !self.quiet {
                let status = if is_new { "Downloaded newer image" } else { "Image is up to date" };
                output::line(format_args!("Digest: {digest}\nStatus: {status} for {}", name.familiar()))?;
            }
            output::line(name)?;
        }
        if self.json { output::json(&entries) } else { Ok(()) }
    }
}

pub fn pull(
    app: &App,
    name: &Reference,
    platform: Option<&Platform>,
    quiet: bool,
) -> Result<Pulled, Failure> {
    let pulled = app.images()?.pull(&live::watched(app.registry()?, quiet), name, platform)?;
    pulled.mismatch.iter().for_each(output::hint);
    Ok(pulled)
}
