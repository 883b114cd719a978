//! Unpacking an image with umoci, which shares no code with Overply and verifies every digest.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::base::blob_path;
use crate::command::stdout_of;
use crate::listing::Listing;
use crate::requirement::program;

/// An image unpacked into a temporary directory.
pub struct Unpacked {
    dir: TempDir,
    pub manifest: Value,
    /// The whole image configuration; `Env`, `Cmd` and the like are under `["config"]`.
    pub config: Value,
}

impl Unpacked {
    /// Unpacks the first image of an OCI archive or layout directory. Layers may be gzip or plain tars.
    pub fn new(image: &Path) -> Self {
        let dir = tempfile::tempdir().expect("create a directory to unpack in");
        let layout = dir.path().join("layout");
        fs::create_dir(&layout).expect("create the layout");
        if image.is_dir() {
            stdout_of(Command::new("cp").arg("-RT").arg(image).arg(&layout));
        } else {
            stdout_of(Command::new("tar").arg("-xf").arg(image).arg("-C").arg(&layout));
        }

        let mut descriptor = read_json(&layout.join("index.json"))["manifests"][0].take();
        let mut manifest = read_json(&layout.join(blob_path(&descriptor)));
        while let Some(first) = manifest["manifests"].get(0) {
            descriptor = first.clone();
            manifest = read_json(&layout.join(blob_path(&descriptor)));
        }
        let config = read_json(&layout.join(blob_path(&manifest["config"])));

        // umoci selects by tag only, and an image need not have one.
        descriptor["annotations"] = json!({ "org.opencontainers.image.ref.name": "image" });
        let index = json!({ "schemaVersion": 2, "manifests": [descriptor] });
        fs::write(layout.join("index.json"), index.to_string()).expect("tag the image");
        let mut umoci = Command::new(program("umoci"));
        stdout_of(umoci.current_dir(dir.path()).args(["raw", "unpack", "--image", "layout:image", "rootfs"]));
        Self { dir, manifest, config }
    }

    pub fn rootfs(&self) -> PathBuf {
        self.dir.path().join("rootfs")
    }

    /// The blob of each layer, lowest first.
    pub fn layers(&self) -> Vec<PathBuf> {
        let layers = self.manifest["layers"].as_array().into_iter().flatten();
        layers.map(|layer| self.dir.path().join("layout").join(blob_path(layer))).collect()
    }

    pub fn listing(&self) -> Listing {
        Listing::of(&self.rootfs())
    }

    /// The text of a file in the image. Symbolic links are resolved by the host, so avoid absolute ones.
    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.rootfs().join(path.trim_start_matches('/')))
            .unwrap_or_else(|error| panic!("cannot read {path} in the image: {error}"))
    }
}

pub(crate) fn read_json(path: &Path) -> Value {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    serde_json::from_slice(&bytes).unwrap_or_else(|error| panic!("{} is not JSON: {error}", path.display()))
}
