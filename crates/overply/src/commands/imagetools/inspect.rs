//! `overply imagetools inspect`. Scripts read its lines, so they have buildx's labels.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};

use overply_image::{Document, Reference};
use overply_images::Published;
use overply_registry::Client;
use overply_text::Printable;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::output;
use crate::template::Template;

/// Show the digest and the platforms of an image in a registry
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply imagetools inspect --raw registry.example/app:1")]
pub struct Inspect {
    /// An image or an index
    name: Reference,

    /// Print the manifest or the index as the registry has it
    #[arg(long)]
    raw: bool,

    /// Print .Name, .Manifest, .Image or .Provenance with a Go template
    #[arg(long, value_name = "TEMPLATE", value_parser = Template::parse, conflicts_with = "raw")]
    format: Option<Template>,
}

impl Inspect {
    pub fn run(self, client: &Client) -> Result<(), Failure> {
        let found = Published::fetch(client, &self.name)?;
        if let Some(template) = &self.format {
            output::line(template.render(&fields(&found)?)?)
        } else if self.raw && io::stdout().is_terminal() {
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

/// As in buildx, `Image` and `Provenance` are maps by platform only where there are several.
fn fields(found: &Published) -> Result<Value, Failure> {
    let descriptor = found.descriptor();
    let mut manifest = json!(descriptor);
    if let Document::Index(_) = found.document {
        manifest = serde_json::from_slice(&found.bytes)?;
        (manifest["digest"], manifest["size"]) = (json!(descriptor.digest), json!(descriptor.size));
    }
    let configs = found.configs()?;
    let by_platform = |mut values: BTreeMap<String, Value>| match configs.len() {
        1 => values.pop_first().map_or(json!({}), |(_, value)| value),
        _ => json!(values),
    };
    let images = configs.iter().map(|(platform, config)| (platform.clone(), json!(config)));
    let statements =
        found.provenance()?.into_iter().map(|(platform, slsa)| (platform, json!({"SLSA": slsa})));
    Ok(json!({
        "name": found.name.to_string(),
        "manifest": manifest,
        "image": by_platform(images.collect()),
        "Provenance": by_platform(statements.collect()),
    }))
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
