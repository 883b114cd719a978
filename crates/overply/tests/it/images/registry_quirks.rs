//! Builds and pulls against stand-ins for hosted registries, which are stricter than the reference one.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use overply_image::{Digest, media_type};
use overply_testkit::{HttpReply, HttpServer, Need, require};
use serde_json::Value;

use super::fixture::open_sandbox;
use crate::sandbox::{Outcome, can_build};

/// By digest, and manifests also by tag.
type Contents = Arc<Mutex<HashMap<String, Vec<u8>>>>;

/// Keeps the manifests that it `accepts`. Like the reference registry, it never replaces a blob.
fn registry(accepts: fn(&Value) -> bool) -> (HttpServer, Contents) {
    let contents = Contents::default();
    let kept = contents.clone();
    let server = HttpServer::start(move |request| {
        let (mut kept, name) = (kept.lock().unwrap(), request.path().rsplit('/').next().unwrap());
        let is_manifest = request.path().contains("/manifests/");
        match (request.method.as_str(), kept.get(name).cloned()) {
            ("POST", _) => HttpReply::new(202, "").header("Location", "session"),
            ("PUT", _) if is_manifest && !accepts(&serde_json::from_slice(&request.body).unwrap()) => {
                HttpReply::new(400, r#"{"errors": [{"message": "manifest invalid"}]}"#)
            }
            ("PUT", _) => {
                kept.entry(Digest::of(&request.body).to_string()).or_insert(request.body.clone());
                kept.extend(is_manifest.then(|| (name.to_owned(), request.body.clone())));
                HttpReply::new(201, "")
            }
            ("HEAD", Some(bytes)) => {
                HttpReply::new(200, "").header("Docker-Content-Digest", &Digest::of(&bytes).to_string())
            }
            (_, Some(bytes)) => HttpReply::new(200, bytes),
            (_, None) => HttpReply::new(404, ""),
        }
    });
    (server, contents)
}

const COPY: &str = "FROM scratch\nCOPY file /\n";

/// In a new store.
fn build(dockerfile: &str, file: &str, args: &[&str]) -> Outcome {
    let sandbox = open_sandbox();
    sandbox.write("file", file);
    sandbox.build(dockerfile, &[args, &["--progress", "rawjson"]].concat())
}

#[track_caller]
fn assert_hits(cache: &str) {
    let events = build(COPY, "", &["--cache-from", cache]).succeeds().stderr;
    assert!(events.contains("\"cached\":true") && !events.contains("warning"), "{events}");
}

#[test]
fn a_cache_has_an_images_configuration_type_and_always_a_layer() {
    if !can_build() {
        return;
    }
    let (server, _) = registry(|manifest| {
        manifest["config"]["mediaType"] == media_type::OCI_CONFIG && manifest["layers"][0].is_object()
    });
    let cache = format!("{}/cache", server.address());
    build("FROM scratch\nENV A=1\n", "", &["--cache-to", &cache]).succeeds();
    build(COPY, "", &["--cache-from", &cache, "--cache-to", &cache]).succeeds();
    assert_hits(&cache);
}

#[test]
fn a_cache_can_have_dockers_types_only() {
    if !can_build() {
        return;
    }
    let (server, _) = registry(|manifest| {
        let types =
            [manifest, &manifest["config"], &manifest["layers"][0]].map(|part| part["mediaType"].clone());
        types
            == [
                media_type::DOCKER_MANIFEST,
                media_type::DOCKER_CONFIG,
                &format!("{}.gzip", media_type::DOCKER_LAYER),
            ]
    });
    let cache = format!("type=registry,ref={}/cache", server.address());
    build(COPY, "", &["--cache-to", &cache]).fails_with(&["manifest invalid"]);
    build(COPY, "", &["--cache-to", &format!("{cache},oci-mediatypes=false")]).succeeds();
    assert_hits(&cache);
}

#[test]
fn a_cache_whose_blob_has_rotted_in_the_registry_is_mended() {
    if !can_build() {
        return;
    }
    let (server, contents) = registry(|_| true);
    let (cache, sandbox) = (format!("{}/cache", server.address()), open_sandbox());
    sandbox.write("file", "");
    sandbox.build(COPY, &["--cache-to", &cache]).succeeds();
    contents.lock().unwrap().values_mut().filter(|blob| blob[0] == 0x1f).for_each(|blob| blob[20] ^= 1);
    // The file has the same time, so the new layer has the same digest.
    let other_store = sandbox.path("other").display().to_string();
    let args = ["--store", &other_store, "--cache-from", &cache, "--cache-to", &cache];
    assert!(sandbox.build(COPY, &args).succeeds().stderr.contains("building without it"));
    assert_hits(&cache);
}

#[test]
fn a_manifest_is_fetched_once_however_often_its_tag_is_asked_for() {
    if !can_build() {
        return;
    }
    let (server, _) = registry(|_| true);
    let (name, sandbox) = (format!("{}/app", server.address()), open_sandbox());
    let push = |file| {
        build(COPY, file, &["--platform", "linux/amd64,linux/arm64", "--push", "-t", &name]).succeeds()
    };
    let fetched = || server.requests("/manifests/").iter().filter(|request| request.method == "GET").count();
    let built_on_it = || {
        sandbox.build(&format!("FROM {name}\n"), &["--pull", "-o", "../out"]).succeeds();
        sandbox.shell("cat ../out/file")
    };
    push("one");
    sandbox.run(&["pull", &name]).succeeds();
    assert_eq!(fetched(), 2, "the index and one manifest");
    sandbox.run(&["pull", &name]).succeeds();
    assert_eq!((built_on_it().as_str(), fetched()), ("one", 2));
    push("two");
    assert_eq!((built_on_it().as_str(), fetched()), ("two", 4));
}

#[test]
fn a_name_that_does_not_resolve_at_first_is_tried_again() {
    if !(can_build() && require(&[Need::Path("/etc/nsswitch.conf")])) {
        return;
    }
    let (server, _) = registry(|_| true);
    build(COPY, "", &["--push", "-t", &format!("{}/app", server.address())]).succeeds();
    let sandbox = open_sandbox();
    sandbox.write("nsswitch.conf", "hosts: files\n");
    sandbox.write("hosts", "");
    let name = server.address().replace("127.0.0.1", "late.test");
    let script = r#"for file in nsswitch.conf hosts; do mount --bind $file /etc/$file; done; exec "$@""#;
    let mut pull = Command::new("unshare");
    pull.args(["--mount", "sh", "-ec", script, "sh", env!("CARGO_BIN_EXE_overply"), "--debug", "pull"]);
    pull.arg(format!("{name}/app")).env_clear().current_dir(sandbox.context()).stderr(Stdio::piped());
    pull.envs(sandbox.command().get_envs().map(|(name, value)| (name, value.unwrap())));
    pull.env("OVERPLY_INSECURE_REGISTRIES", name).env("OVERPLY_RETRIES", "8").stdout(Stdio::null());
    let mut pull = pull.spawn().unwrap();
    let mut log = BufReader::new(pull.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.contains("retry 1 of 8")));
    sandbox.write("hosts", "127.0.0.1 late.test\n");
    let rest: Vec<_> = log.collect();
    assert!(pull.wait().unwrap().success(), "{rest:#?}");
}
