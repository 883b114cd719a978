//! The files that tell a job the image's digest.

use std::fs;
use std::path::Path;

use overply_image::{Digest, Reference};
use overply_registry::Client;
use serde_json::{Value, json};

use super::context::is_url;
use super::flags::{Flags, variable};
use crate::commands::building::{ResultFile, cannot_write};
use crate::failure::Failure;

type Text = fn(&[Reference], &str) -> String;

/// Each place, with its file unless it is a URL, and what goes there.
pub struct DigestFiles(Vec<(String, Option<ResultFile>, Text)>);

impl DigestFiles {
    /// Reserves the files now, so that a bad path or a full disk fails before anything is pushed.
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
        let (mut wanted, any_digest) = (Vec::new(), Digest::of(b"").to_string());
        for (place, text) in all.into_iter().filter(|(place, _)| !place.is_empty()) {
            let reserve = || {
                let path = Path::new(&place);
                path.parent().map_or(Ok(()), fs::create_dir_all).map_err(cannot_write(&place))?;
                ResultFile::overwriting(path, text(&flags.destinations, &any_digest).len())
            };
            let file = (!is_url(&place)).then(reserve).transpose()?;
            wanted.push((place, file, text));
        }
        Ok(Self(wanted))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `metadata` is the build's `--metadata-file`.
    pub fn write(self, metadata: &Path, names: &[Reference], client: &Client) -> Result<(), Failure> {
        let metadata: Value = serde_json::from_slice(&fs::read(metadata)?)?;
        let digest =
            metadata["containerimage.digest"].as_str().ok_or_else(|| Failure::new("there is no digest"))?;
        for (place, file, text) in self.0 {
            match file {
                Some(file) => file.write(&text(names, digest))?,
                None => client.upload_text(&place, &text(names, digest))?,
            }
        }
        Ok(())
    }
}

/// Kaniko's name for Docker Hub is the long one.
fn repository(name: &Reference) -> String {
    format!("{}{}", if name.registry() == "docker.io" { "index." } else { "" }, name.name())
}
