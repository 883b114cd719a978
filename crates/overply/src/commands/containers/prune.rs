//! `overply prune`.

use std::io::{self, BufRead, Read};
use std::process::ExitCode;

use overply_containers::{Containers, Prunable, Pruning};
use overply_text::Bytes;
use serde_json::{Value, json};

use crate::app::App;
use crate::failure::Failure;
use crate::output;

const MAX_ANSWER_BYTES: u64 = 1024;

/// Remove stopped containers, images without a name, and the build cache
///
/// Named volumes always stay; `overply volume rm` removes them.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply prune --all")]
pub struct Prune {
    /// Remove every image that no container uses, not only those without a name
    #[arg(short, long)]
    all: bool,

    /// Also remove the anonymous volumes that no container uses
    #[arg(long)]
    volumes: bool,

    /// Remove only this kind, as `container prune`, `image prune` and `buildx prune` do
    #[arg(long, value_enum, value_name = "KIND", conflicts_with = "volumes")]
    only: Option<Only>,

    /// Do not ask first
    #[arg(short, long)]
    force: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Only {
    Containers,
    Images,
    Cache,
}

impl Prune {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let containers = Containers::new(app.store()?);
        if !self.force && !self.is_confirmed()? {
            return Ok(ExitCode::SUCCESS);
        }
        let only = self.only.map(|only| match only {
            Only::Containers => Prunable::Containers,
            Only::Images => Prunable::Images,
            Only::Cache => Prunable::Cache,
        });
        let pruned =
            containers.prune(Pruning { named_images: self.all, anonymous_volumes: self.volumes, only })?;
        if self.json {
            output::json(&json!({
                "containers": pruned.containers.iter().map(|container| &*container.id).collect::<Value>(),
                "images": pruned.images,
                "volumes": pruned.volumes,
                "freed_bytes": pruned.bytes,
            }))?;
            return Ok(ExitCode::SUCCESS);
        }
        let containers = pruned.containers.iter().map(|container| format!("container {}", container.name));
        let images = pruned.images.iter().map(|id| format!("image {}", id.short()));
        let volumes = pruned.volumes.iter().map(|name| format!("volume {name}"));
        containers
            .chain(images)
            .chain(volumes)
            .try_for_each(|what| output::line(format_args!("Removed {what}")))?;
        output::line(format_args!("Freed {}", Bytes(pruned.bytes)))?;
        Ok(ExitCode::SUCCESS)
    }

    fn is_confirmed(&self) -> Result<bool, Failure> {
        let images = if self.all { "unused images" } else { "unused images without a name" };
        let volumes = if self.volumes { ", unused anonymous volumes" } else { "" };
        let what = match self.only {
            None => format!("all stopped containers, {images}{volumes} and the build cache"),
            Some(Only::Containers) => "all stopped containers".into(),
            Some(Only::Images) => format!("all {images}"),
            Some(Only::Cache) => "the build cache".into(),
        };
        output::status(format_args!("Remove {what}? [y/N]"));
        let mut answer = Vec::new();
        // A script that was never asked before must not take this for a success.
        if io::stdin().lock().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut answer)? == 0 {
            return Err(Failure::new("nothing was removed, because there was no answer").hint("add -f"));
        }
        Ok(matches!(&answer.trim_ascii().to_ascii_lowercase()[..], b"y" | b"yes"))
    }
}
