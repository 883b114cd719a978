//! What the distribution specification asks of a client, where the reference registry never tests it.

use overply_image::{Digest, Reference, media_type};
use overply_testkit::HttpReply;

use crate::fixture::*;

#[test]
fn a_manifest_must_be_what_its_content_type_says() {
    let pull_as = |kind: String| {
        let server = scripted(move |request| {
            let reply = HttpReply::new(200, sample().manifest_bytes()).header("Content-Type", &kind);
            request.path().contains("/manifests/").then_some(reply)
        });
        pull(&client(&[]), &name(server.address(), "app"))
    };
    assert!(pull_as(format!("{}; charset=utf-8", media_type::OCI_MANIFEST)).is_ok());
    assert_fails(pull_as(media_type::OCI_INDEX.into()), "calls itself");
}

#[test]
fn a_manifest_that_the_registry_rewrote_fails_the_push() {
    let server = scripted(|request| {
        let reply =
            HttpReply::new(201, "").header("Docker-Content-Digest", &Digest::of(b"other").to_string());
        request.path().contains("/manifests/").then_some(reply)
    });
    assert_fails(client(&[]).push(&name(server.address(), "app"), &sample()), "has stored");
}

#[test]
fn a_failed_upload_is_cancelled() {
    let server = scripted(|request| (request.method == "PUT").then(|| HttpReply::new(400, "")));
    let client = client(&[("OVERPLY_PARALLEL_TRANSFERS", "1")]);
    assert_fails(client.push(&name(server.address(), "app"), &sample()), "400");
    let methods: Vec<_> =
        server.requests("session?state=1").into_iter().map(|request| request.method).collect();
    assert_eq!(methods, ["PUT", "DELETE"]);
}

#[test]
fn tags_are_listed_across_pages() {
    let server = scripted(|request| match request.target.as_str() {
        "/v2/app/tags/list" => Some(
            HttpReply::new(200, r#"{"tags": ["a"]}"#)
                .header("Link", r#"</v2/app/tags/list?last=a>; rel="next""#),
        ),
        "/v2/app/tags/list?last=a" => Some(HttpReply::new(200, r#"{"tags": ["b"]}"#)),
        _ => None,
    });
    let tags = client(&[]).tags(&name(server.address(), "app")).unwrap();
    assert_eq!(tags.iter().filter_map(Reference::tag).collect::<Vec<_>>(), ["a", "b"]);
}
