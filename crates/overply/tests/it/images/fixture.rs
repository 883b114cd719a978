//! Small images, and ways to look into a store.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use overply_image::{Digest, Export, History, Image, ImageConfig, MemoryBlobs, Platform, media_type};
use overply_testkit::Registry;
use serde_json::Value;

use crate::sandbox::Sandbox;

/// A plain tar with one file, `name`, of 300 kB.
pub fn layer(name: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), name.repeat(300_000 / name.len())).unwrap();
    let mut tar = Command::new("tar");
    tar.args(["-c", "--mtime=@1", "--owner=0", "--group=0", "--mode=644", name]);
    tar.current_dir(directory.path()).output().unwrap().stdout
}

/// An image with a [`layer`] for each of `files`.
pub fn image_with(files: &[&str], edit: impl FnOnce(&mut ImageConfig)) -> Image {
    let (mut blobs, mut config) = (MemoryBlobs::default(), ImageConfig::new(&Platform::host()));
    let layers: Vec<_> = files.iter().map(|name| blobs.insert(media_type::OCI_LAYER, layer(name))).collect();
    config.rootfs.diff_ids = layers.iter().map(|layer| layer.digest).collect();
    let step = |name| History { created_by: format!("COPY {name} /"), ..History::default() };
    config.history = files.iter().map(step).collect();
    edit(&mut config);
    Image::new(&config, layers, Arc::new(blobs)).unwrap()
}

pub fn image(files: &[&str]) -> Image {
    image_with(files, |_| {})
}

pub fn foreign_image(files: &[&str]) -> Image {
    image_with(files, |config| config.architecture = "s390x".into())
}

pub fn archive(sandbox: &Sandbox, names: &[&str], images: &[&Image]) -> PathBuf {
    let names = names.iter().map(|name| name.parse().unwrap()).collect();
    let export = Export::new(names, images.iter().copied().cloned().collect());
    let path = sandbox.path("fixture.tar");
    overply_image::save_archive(&path, &[export]).unwrap();
    path
}

pub fn load(sandbox: &Sandbox, names: &[&str], images: &[&Image]) {
    sandbox.run(&["load", "-i", archive(sandbox, names, images).to_str().unwrap()]).succeeds();
}

/// A store whose snapshots a test can see.
pub fn open_sandbox() -> Sandbox {
    Sandbox::new().with_env("OVERPLY_POOL", "off")
}

pub fn listed(sandbox: &Sandbox, args: &[&str]) -> Vec<Value> {
    sandbox.run(&[&["images", "--json"], args].concat()).succeeds().json().as_array().unwrap().clone()
}

/// The tags of the listed images, sorted.
pub fn tags(sandbox: &Sandbox, args: &[&str]) -> Vec<String> {
    let of = |image: &Value| serde_json::from_value::<Vec<String>>(image["tags"].clone()).unwrap();
    let mut tags: Vec<_> = listed(sandbox, args).iter().flat_map(of).collect();
    tags.sort();
    tags
}

/// How many entries the store has in `directory`.
pub fn count(sandbox: &Sandbox, directory: &str) -> usize {
    std::fs::read_dir(sandbox.store().join(directory)).map_or(0, Iterator::count)
}

/// How often the registry has logged a request that starts with `method` and names `digest`.
pub fn requests(registry: &Registry, method: &str, digest: Digest) -> usize {
    let is_match = |line: &&str| line.contains(&format!("\"{method} /v2/")) && line.contains(&digest.hex());
    registry.log().lines().filter(is_match).count()
}
