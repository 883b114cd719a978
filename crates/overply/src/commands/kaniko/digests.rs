//! The files that tell a job the image's digest.

use std::fs;
use std::path::Path;

use overply_image::Reference;
use overply_registry::Client;
use serde_json::{Value, json};

use super::context::is_url;
use super::flags::{Flags, variable};
use crate::failure::Failure;

type Text = fn(&[Reference], &str) -> String;

/// Each place, a path or a URL, with what goes there.
pub struct DigestFiles(Vec<(String, Text)>);

impl DigestFiles {
    /// Makes their directories now, so that a bad path fails before anything is pushed.
    pub fn prepare(flags: &Flags) -> Result<Self, Failure> {
        let for_cloud_build = variable("BUILDER_OUTPUT").filter(|_| !flags.no_push);
        let all: [(String, Text); 4] = [
            (flags.digest_file.clone(), |_, digest| digest.into()),
            (flags.image_name_with_digest_file.clone(), |names, digest| {
                names.iter().map(|name| format!("{}@{digest}\n", repository(name))).collect()
            }),
            (flags.image_name_tag_with_digest_file.clone(), |names, digest| {
                names
                    .iter()
                    .map(|name| format!("{}:{}@{digest}\n", repository(name), name.tag_or_digest()))
                    .collect()
            }),
            (for_cloud_build.map(|directory| directory + "/images").unwrap_or_default(), |names, digest| {
                names
                    .iter()
                    .map(|name| format!("{}\n", json!({"name": name.to_string(), "digest": digest})))
                    .collect()
            }),
        ];
        let wanted = Vec::from_iter(all.into_iter().filter(|(place, _)| !place.is_empty()));
        for (path, _) in wanted.iter().filter(|(place, _)| !is_url(place)) {
            Path::new(path).parent().map_or(Ok(()), fs::create_dir_all).map_err(cannot_write(path))?;
        }
        Ok(Self(wanted))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `metadata` is the build's `--metadata-file`.
    pub fn write(&self, metadata: &Path, names: &[Reference], client: &Client) -> Result<(), Failure> {
        let metadata: Value = serde_json::from_slice(&fs::read(metadata)?)?;
        let digest =
            metadata["containerimage.digest"].as_str().ok_or_else(|| Failure::new("there is no digest"))?;
        for (place, text) in &self.0 {
            match is_url(place) {
                true => client.upload_text(place, &text(names, digest))?,
                // Not by a rename: it is often /dev/termination-log, which is mounted.
                false => fs::write(place, text(names, digest)).map_err(cannot_write(place))?,
            }
        }
        Ok(())
    }
}

/// Kaniko's name for Docker Hub is the long one.
fn repository(name: &Reference) -> String {
    format!("{}{}", if name.registry() == "docker.io" { "index." } else { "" }, name.name())
}

fn cannot_write(path: &str) -> impl FnOnce(std::io::Error) -> Failure {
    move |error| Failure::from(error).context(format_args!("cannot write {path}"))
}
