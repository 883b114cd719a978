//! `pull` from a registry that stalls, truncates or sends wrong bytes.

use std::sync::atomic::{AtomicBool, Ordering};

use overply_image::{Digest, Image};
use overply_testkit::{HttpReply, HttpRequest, HttpServer};

use super::fixture::{count, image, image_with, layer, listed, load, open_sandbox};
use crate::sandbox::Sandbox;

/// Serves `image`, whose only layer is that of the file `a`, and lets `answer` serve that layer.
fn serve(
    image: Image,
    answer: impl Fn(&HttpRequest, Vec<u8>) -> HttpReply + Send + Sync + 'static,
) -> HttpServer {
    let bytes = layer("a");
    HttpServer::start(move |request| match request.path() {
        path if path.contains("/manifests/") => HttpReply::new(200, image.manifest_bytes()),
        path if path.ends_with(&image.id().hex()) => HttpReply::new(200, image.config_bytes()),
        path if path.contains("/blobs/") => answer(request, bytes.clone()),
        _ => HttpReply::new(200, "{}"),
    })
}

fn impatient_sandbox() -> Sandbox {
    open_sandbox().with_env("OVERPLY_TIMEOUT", "1").with_env("OVERPLY_RETRIES", "1")
}

#[test]
fn a_faulty_layer_fails_the_pull_and_leaves_the_store_empty() {
    type Fault = fn(Vec<u8>) -> HttpReply;
    let faults: [(Fault, &str); 7] = [
        (|bytes| HttpReply::new(200, bytes).stall_after(100_000), "OVERPLY_TIMEOUT"),
        (|bytes| HttpReply::new(200, bytes).cut_after(100_000), "broke off"),
        (|bytes| HttpReply::new(200, &bytes[..100_000]), "cannot unpack layer"),
        (|bytes| HttpReply::new(200, [&bytes[..], b"more"].concat()), "longer than"),
        (|_| HttpReply::new(200, layer("b")), "does not match its digest"),
        (|bytes| HttpReply::new(200, vec![b'x'; bytes.len()]), "cannot unpack layer"),
        (|_| HttpReply::new(404, ""), "not found"),
    ];
    let sandbox = impatient_sandbox();
    for (fault, message) in faults {
        let server = serve(image(&["a"]), move |_, bytes| fault(bytes));
        sandbox.run(&["pull", &format!("{}/app", server.address())]).fails_with(&[message]);
        assert_eq!(["blobs/sha256", "data/snapshots", "tmp"].map(|name| count(&sandbox, name)), [0; 3]);
    }
    assert_eq!(listed(&sandbox, &[]).len(), 0);
}

#[test]
fn a_layer_cannot_claim_the_place_of_another() {
    let (sandbox, claimed) = (impatient_sandbox(), Digest::of(&layer("b")));
    let forged = image_with(&["a"], |config| config.rootfs.diff_ids = vec![claimed]);
    let server = serve(forged, |_, bytes| HttpReply::new(200, bytes));
    sandbox.run(&["pull", &format!("{}/app", server.address())]).fails_with(&[&claimed.to_string()]);
    assert_eq!(["blobs/sha256", "data/snapshots"].map(|name| count(&sandbox, name)), [0; 2]);
}

#[test]
fn a_broken_download_resumes_while_it_is_unpacked() {
    let has_failed = AtomicBool::new(false);
    let server = serve(image(&["a"]), move |request, bytes| {
        if !has_failed.swap(true, Ordering::Relaxed) {
            return HttpReply::new(200, bytes).cut_after(100_000);
        }
        assert_eq!(request.header("range"), Some("bytes=100000-"));
        let covered = format!("bytes 100000-{}/{}", bytes.len() - 1, bytes.len());
        HttpReply::new(206, &bytes[100_000..]).header("Content-Range", &covered)
    });
    let sandbox = impatient_sandbox();
    sandbox.run(&["pull", &format!("{}/app", server.address())]).succeeds();
    let blob = sandbox.store().join("blobs/sha256").join(Digest::of(&layer("a")).hex());
    assert!(std::fs::read(blob).unwrap() == layer("a"));
}

#[test]
fn a_failed_pull_keeps_its_name_on_the_old_image_and_passes_warnings_on() {
    let (old, new) = (image(&["b"]), image(&["a", "c", "d", "e", "f", "g"]));
    let second = new.layers()[1].digest.hex();
    let server = serve(new, move |request, bytes| {
        let reply = if request.path().ends_with(&second) {
            HttpReply::new(404, "")
        } else {
            HttpReply::new(200, bytes)
        };
        reply.header("Warning", r#"299 - "closing \"soon\"""#)
    });
    let sandbox = impatient_sandbox().with_env("OVERPLY_PARALLEL_TRANSFERS", "1");
    let name = format!("{}/app", server.address());
    load(&sandbox, &[&name], &[&old]);
    let failed = sandbox.run(&["pull", &name]).fails_with(&["not found"]);
    assert_eq!(failed.stderr.matches(&format!("warning: {}: closing \"soon\"", server.address())).count(), 1);
    assert_eq!(listed(&sandbox, &[&name])[0]["id"], old.id().to_string());
    assert_eq!(server.requests("/blobs/").len(), 3, "the configuration and two layers");
}
