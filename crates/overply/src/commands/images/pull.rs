//! `overply pull`.

use overply_image::{Digest, Platform, Reference};
use overply_registry::Resolved;
use overply_store::StoreImage;
use serde_json::json;

use super::lookup;
use crate::app::App;
use crate::failure::Failure;
use crate::{output, transfers};

/// Fetch an image from a registry, and unpack it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply pull debian:12")]
pub struct Pull {
    #[arg(value_name = "NAME[:TAG|@DIGEST]")]
    name: String,

    /// Fetch every tag of the repository
    #[arg(short, long)]
    all_tags: bool,

    /// The platform to fetch [default: the host's]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,

    /// Show no progress, and print only the name
    #[arg(short, long)]
    quiet: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub struct Pulled {
    pub image: StoreImage,
    /// Of the index, if the registry has one, or else of the manifest.
    pub digest: Digest,
    /// Whether the name stood for another image before, or for none.
    pub is_new: bool,
}

impl Pull {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let mut entries = Vec::new();
        for name in self.names(app)? {
            let Pulled { image, digest, is_new } = pull(app, &name, self.platform.as_ref(), self.quiet)?;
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

    fn names(&self, app: &App) -> Result<Vec<Reference>, Failure> {
        let name = Reference::parse(&self.name)?;
        if !self.all_tags {
            return Ok(vec![name]);
        }
        let repository = lookup::whole_repository(&self.name)?;
        // A connection may start a thread, after which the store cannot be opened.
        app.store()?;
        Ok(app.registry()?.tags(&repository)?)
    }
}

/// Leaves the image in the store, unpacked, under its name and its digest.
pub fn pull(
    app: &App,
    name: &Reference,
    platform: Option<&Platform>,
    quiet: bool,
) -> Result<Pulled, Failure> {
    let store = app.store()?;
    let (client, _display) = transfers::watch(app.registry()?, quiet);
    let wanted = platform.cloned().unwrap_or_else(Platform::host);
    let Resolved { image, digest } = client.resolve(name, &wanted)?;
    if !wanted.matches(&image.platform()) {
        let mismatch = format!("{} is made for {}, not for {wanted}", name.familiar(), image.platform());
        match platform {
            Some(_) => return Err(Failure::new(mismatch)),
            None => output::hint(mismatch),
        }
    }
    let image = store.images().import(&image)?;
    let is_new = store.images().add_pulled(&image, name, digest)?;
    store.flush()?;
    Ok(Pulled { image, digest, is_new })
}
