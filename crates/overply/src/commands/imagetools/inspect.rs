//! `overply imagetools inspect`. Scripts read its lines, so they have buildx's labels.

use std::io::{self, IsTerminal, Write};

use overply_image::{Document, Reference};
use overply_images::Published;
use overply_registry::Client;
use overply_text::Printable;

use crate::failure::Failure;
use crate::output;

/// Show the digest and the platforms of an image in a registry
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply imagetools inspect --raw registry.example/app:1")]
pub struct Inspect {
    name: Reference,

    /// Print the manifest or the index as the registry has it
    #[arg(long)]
    raw: bool,
}

impl Inspect {
    pub fn run(self, client: &Client) -> Result<(), Failure> {
        let found = Published::fetch(client, &self.name)?;
        if self.raw && io::stdout().is_terminal() {
            output::line(output::escape_json(&String::from_utf8_lossy(&found.bytes)))
        } else if self.raw {
            // With no line end, so that it hashes to its digest.
            let mut out = io::stdout().lock();
            Ok(out.write_all(&found.bytes).and_then(|()| out.flush())?)
        } else {
            describe(&found).iter().try_for_each(|line| output::line(Printable(line)))
        }
    }
}

fn describe(found: &Published) -> Vec<String> {
    let descriptor = found.descriptor();
    let mut lines = vec![
        format!("Name:      {}", found.name),
        format!("MediaType: {}", descriptor.media_type),
        format!("Digest:    {}", descriptor.digest),
    ];
    let Document::Index(index) = &found.document else { return lines };
    lines.extend([String::new(), "Manifests:".into()]);
    for (position, entry) in index.manifests.iter().enumerate() {
        lines.extend((position > 0).then(String::new));
        lines.push(format!("  Name:        {}", found.name.with_digest(entry.digest)));
        lines.push(format!("  MediaType:   {}", entry.media_type));
        lines.extend(entry.platform.iter().map(|platform| format!("  Platform:    {platform}")));
        lines.extend((!entry.annotations.is_empty()).then(|| "  Annotations:".into()));
        lines.extend(entry.annotations.iter().map(|(key, value)| format!("    {key}: {value}")));
    }
    lines
}
