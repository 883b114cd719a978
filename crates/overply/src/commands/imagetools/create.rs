//! `overply imagetools create`.

use std::path::PathBuf;

use overply_image::{AtomicFile, Digest, Platform, Reference};
use overply_images::{Joining, Published};
use overply_registry::Client;
use serde_json::json;

use crate::commands::building::values::{self, AnnotationFlag};
use crate::failure::Failure;
use crate::{live, output};

/// Put images that are in registries under one index, such as the platforms of separate jobs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  overply imagetools create -t registry.example/app:1 registry.example/app:1-amd64 registry.example/app:1-arm64
  overply imagetools create -t registry.example/app:latest registry.example/app:1")]
pub struct Create {
    /// An image or an index, or a digest in the repository of the first name
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,

    /// A name for the result; what its repository lacks is copied there
    #[arg(short, long = "tag", value_name = "NAME", required_unless_present = "dry_run")]
    tags: Vec<Reference>,

    /// Keep what the first name has already
    #[arg(long, requires = "tags")]
    append: bool,

    /// An annotation for the index or for each manifest-descriptor
    #[arg(long, value_name = "PLACE:KEY=VALUE", value_parser = values::annotation)]
    annotation: Vec<AnnotationFlag>,

    /// Take only the images for these platforms, with their attestations
    #[arg(short, long, value_delimiter = ',', value_name = "OS/ARCH")]
    platform: Vec<Platform>,

    /// With false, a lone manifest keeps its digest and gets no index
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prefer_index: Option<bool>,

    /// Print the result, and push nothing
    #[arg(long)]
    dry_run: bool,

    /// Write the result's descriptor and names to a JSON file
    #[arg(long, value_name = "FILE")]
    metadata_file: Option<PathBuf>,

    /// Whether progress is shown
    #[arg(long, value_parser = ["auto", "plain", "tty", "none", "quiet"], default_value = "auto")]
    progress: String,
}

impl Create {
    pub fn run(self, client: &Client) -> Result<(), Failure> {
        let is_quiet = matches!(self.progress.as_str(), "none" | "quiet");
        let client = live::watched(client, is_quiet);
        let mut names = Vec::from_iter(self.tags.first().filter(|_| self.append).cloned());
        for source in &self.sources {
            names.push(self.source(source)?);
        }
        let sources =
            names.iter().map(|name| Published::fetch(&client, name)).collect::<Result<Vec<_>, _>>()?;
        let joining = Joining {
            annotations: self.annotation.into_iter().flat_map(|flag| flag.0).collect(),
            platforms: self.platform,
            prefers_index: self.prefer_index.unwrap_or(true),
        };
        let joined = joining.join(&sources)?;
        if self.dry_run {
            return output::json(&serde_json::from_slice::<serde_json::Value>(&joined.bytes)?);
        }
        let descriptor = joined.push(&client, &self.tags)?;
        for name in self.tags.iter().filter(|_| !is_quiet) {
            output::status(format_args!("{}: digest: {}", name.familiar(), descriptor.digest));
        }
        let Some(path) = &self.metadata_file else { return Ok(()) };
        let names: Vec<String> = self.tags.iter().map(ToString::to_string).collect();
        let metadata = json!({"containerimage.descriptor": descriptor, "image.name": names.join(",")});
        Ok(AtomicFile::write(path, format!("{metadata:#}\n").as_bytes())?)
    }

    fn source(&self, text: &str) -> Result<Reference, Failure> {
        let Ok(digest) = text.parse::<Digest>() else { return Ok(Reference::parse(text)?) };
        let homeless =
            || Failure::new(format!("{text} names no repository")).hint("write NAME@DIGEST, or add -t NAME");
        Ok(self.tags.first().ok_or_else(homeless)?.with_digest(digest))
    }
}
