//! `overply push`.

use overply_image::{Compression, Descriptor, Platform};
use serde_json::json;

use crate::app::App;
use crate::failure::Failure;
use crate::{live, output};

/// Send an image to the registry in its name
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply push registry.example/team/app:1.0")]
pub struct Push {
    /// The image
    #[arg(value_name = "NAME[:TAG]")]
    name: String,

    /// Send every tag of the repository
    #[arg(short, long)]
    all_tags: bool,

    /// Only the image for this platform [default: all, under an index if there are several]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,

    /// For layers that were built here: gzip, zstd or uncompressed
    #[arg(long, default_value_t, value_name = "KIND")]
    compression: Compression,

    /// Show no progress, and print only the names
    #[arg(short, long)]
    quiet: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Push {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let (images, client) = (app.images()?, live::watched(app.registry()?, self.quiet));
        let mut entries = Vec::new();
        for pushed in
            images.push(&client, &self.name, self.all_tags, self.platform.as_ref(), self.compression)?
        {
            let (name, Descriptor { digest, size, .. }) = pushed?;
            if self.json {
                entries.push(json!({"name": name.familiar(), "digest": digest, "size": size}));
            } else if self.quiet {
                output::line(&name)?;
            } else {
                output::line(format_args!("{}: digest: {digest} size: {size}", name.tag_or_digest()))?;
            }
        }
        if self.json { output::json(&entries) } else { Ok(()) }
    }
}
