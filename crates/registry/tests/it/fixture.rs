//! Small images, clients that see none of the host's settings, and a scripted registry.

use std::io::Read;
use std::sync::Arc;

use overply_image::{Digest, Image, ImageConfig, MemoryBlobs, Platform, Reference, media_type};
use overply_registry::{Client, Settings};
use overply_testkit::{HttpReply, HttpRequest, HttpServer};

/// `me:secret`.
pub const BASIC: &str = "Basic bWU6c2VjcmV0";

pub fn client(variables: &[(&str, &str)]) -> Client {
    let defaults = [("OVERPLY_CERTS_DIR", "/nonexistent"), ("OVERPLY_RETRIES", "2")];
    let lookup = |name: &str| variables.iter().chain(&defaults).find(|v| v.0 == name).map(|v| v.1.to_owned());
    Client::new(Settings::from_variables(lookup).unwrap())
}

/// A client whose Docker configuration has `entry` for `registry`.
pub fn client_with_entry(registry: &str, entry: &str) -> Client {
    client(&[("DOCKER_AUTH_CONFIG", &format!(r#"{{"auths": {{"{registry}": {entry}}}}}"#))])
}

pub fn client_with_password(registry: &str) -> Client {
    client_with_entry(registry, r#"{"auth": "bWU6c2VjcmV0"}"#)
}

pub fn name(registry: &str, rest: &str) -> Reference {
    format!("{registry}/{rest}").parse().unwrap()
}

/// Bytes that differ at every offset where a test cuts them.
pub fn content(seed: u8) -> Vec<u8> {
    (0..600_000u32).map(|index| (index % 251) as u8 ^ seed).collect()
}

/// An image with one layer of [`content`] for each seed. No registry looks inside a layer.
pub fn image(platform: &Platform, seeds: &[u8]) -> Image {
    let (mut blobs, mut config) = (MemoryBlobs::default(), ImageConfig::new(platform));
    let layers: Vec<_> =
        seeds.iter().map(|&seed| blobs.insert(media_type::OCI_LAYER, content(seed))).collect();
    config.rootfs.diff_ids = layers.iter().map(|layer| layer.digest).collect();
    Image::new(&config, layers, Arc::new(blobs)).unwrap()
}

pub fn sample() -> Image {
    image(&Platform::host(), &[0])
}

/// The first layer of the image at `reference`, or the first error's text.
pub fn pull(client: &Client, reference: &Reference) -> Result<Vec<u8>, String> {
    let image = client.resolve(reference, &Platform::host()).map_err(|error| error.to_string())?.image;
    let mut layer = image.open_layer(&image.layers()[0]).map_err(|error| error.to_string())?;
    let mut bytes = Vec::new();
    layer.read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

#[track_caller]
pub fn assert_pulls(client: &Client, reference: &Reference) {
    assert_eq!(pull(client, reference).map(|bytes| Digest::of(&bytes)), Ok(Digest::of(&content(0))));
}

#[track_caller]
pub fn assert_fails<T, E: ToString>(outcome: Result<T, E>, expected: &str) {
    let message = outcome.err().map_or("it succeeded".into(), |error| error.to_string());
    assert!(message.contains(expected), "expected {expected:?} in {message:?}");
}

/// What only the URL of the [`sample`]'s layer contains.
pub fn layer_id() -> String {
    Digest::of(&content(0)).hex()
}

/// A registry that serves the [`sample`] under every name and accepts every push, unless `script` answers.
pub fn scripted(script: impl Fn(&HttpRequest) -> Option<HttpReply> + Send + Sync + 'static) -> HttpServer {
    let image = sample();
    HttpServer::start(move |request| {
        script(request).unwrap_or_else(|| match (request.method.as_str(), request.path()) {
            ("HEAD", _) => HttpReply::new(404, ""),
            ("POST", _) => HttpReply::new(202, "").header("Location", "session?state=1"),
            ("PUT", _) => HttpReply::new(201, ""),
            (_, path) if path.contains("/manifests/") => HttpReply::new(200, image.manifest_bytes()),
            (_, path) if path.ends_with(&image.id().hex()) => HttpReply::new(200, image.config_bytes()),
            (_, path) if path.contains("/blobs/") => ranged(request, &content(0)),
            _ => HttpReply::new(200, "{}"),
        })
    })
}

pub fn ranged(request: &HttpRequest, bytes: &[u8]) -> HttpReply {
    let Some(range) = request.header("range") else { return HttpReply::new(200, bytes) };
    let start: usize = range.trim_start_matches("bytes=").trim_end_matches('-').parse().unwrap();
    let covered = format!("bytes {start}-{}/{}", bytes.len() - 1, bytes.len());
    HttpReply::new(206, &bytes[start..]).header("Content-Range", &covered)
}
