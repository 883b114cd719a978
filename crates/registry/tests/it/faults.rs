//! Registries that stall, truncate, throttle or send wrong bytes.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use overply_image::Digest;
use overply_testkit::{HttpReply, HttpRequest, HttpServer};

use crate::fixture::*;

/// A registry whose first `times` answers to targets containing `part` come from `fault`.
fn faulty(
    part: &str,
    times: usize,
    fault: impl Fn(&HttpRequest) -> HttpReply + Send + Sync + 'static,
) -> HttpServer {
    let (part, seen) = (part.to_owned(), AtomicUsize::new(0));
    scripted(move |request| {
        (request.target.contains(&part) && seen.fetch_add(1, SeqCst) < times).then(|| fault(request))
    })
}

fn pull_from(registry: &HttpServer) -> Result<Vec<u8>, String> {
    pull(&client(&[]), &name(registry.address(), "app"))
}

fn ranges(registry: &HttpServer) -> Vec<String> {
    registry
        .requests(&layer_id())
        .iter()
        .map(|request| request.header("range").unwrap_or("all").into())
        .collect()
}

#[test]
fn a_truncated_layer_is_resumed() {
    let registry = faulty(&layer_id(), 2, |request| ranged(request, &content(0)).cut_after(1000));
    assert_pulls(&client(&[]), &name(registry.address(), "app"));
    assert_eq!(ranges(&registry), ["all", "bytes=1000-", "bytes=2000-"]);
}

#[test]
fn a_server_without_ranges_is_read_again_from_the_start() {
    let registry = faulty(&layer_id(), 9, |request| {
        let whole = HttpReply::new(200, content(0));
        if request.header("range").is_some() { whole } else { whole.cut_after(1000) }
    });
    assert_pulls(&client(&[]), &name(registry.address(), "app"));
}

#[test]
fn a_stalled_layer_times_out_and_is_resumed() {
    let registry = faulty(&layer_id(), 1, |_| HttpReply::new(200, content(0)).stall_after(1000));
    let impatient = client(&[("OVERPLY_TIMEOUT", "1"), ("OVERPLY_RETRIES", "6")]);
    assert_pulls(&impatient, &name(registry.address(), "app"));
    assert!(ranges(&registry).contains(&"bytes=1000-".into()));
}

#[test]
fn faults_that_last_end_in_an_error() {
    let stalled = faulty("", 99, |_| HttpReply::new(200, "{}").stall_after(1));
    let impatient = client(&[("OVERPLY_TIMEOUT", "1"), ("OVERPLY_RETRIES", "0")]);
    assert_fails(pull(&impatient, &name(stalled.address(), "app")), "timed out");

    let dribbling = faulty(&layer_id(), 99, |request| ranged(request, &content(0)).cut_after(1));
    assert_fails(pull_from(&dribbling), "broke off");
    assert_eq!(ranges(&dribbling).len(), 3);
}

#[test]
fn wrong_bytes_are_refused() {
    assert_fails(pull_from(&faulty(&layer_id(), 9, |_| HttpReply::new(200, content(1)))), "does not match");
    assert_fails(
        pull_from(&faulty(&layer_id(), 9, |_| HttpReply::new(200, vec![0; 700_000]))),
        "longer than",
    );
    let other_config = |_: &_| HttpReply::new(200, vec![b' '; sample().config_bytes().len()]);
    assert_fails(pull_from(&faulty(&sample().id().hex(), 9, other_config)), "does not match");

    let other = Digest::of(b"other");
    let mislabelled = move |_: &_| {
        HttpReply::new(200, sample().manifest_bytes()).header("Docker-Content-Digest", &other.to_string())
    };
    assert_fails(pull_from(&faulty("manifests", 9, mislabelled)), "wrong content");
    let registry = scripted(|_| None);
    assert_fails(pull(&client(&[]), &name(registry.address(), "app").with_digest(other)), "wrong content");
}

#[test]
fn answers_that_are_no_manifest_are_refused() {
    let serving = |body: Vec<u8>| faulty("manifests", 9, move |_| HttpReply::new(200, body.clone()));
    assert_fails(pull_from(&serving(vec![b' '; 5 << 20])), "larger than the limit");
    assert_fails(pull_from(&serving(br#"{"schemaVersion": 1}"#.into())), "schema version 1");
    assert_fails(pull_from(&serving(b"<html>".into())), "invalid manifest");
    let looping =
        faulty("manifests", 99, |request| HttpReply::new(302, "").header("Location", &request.target));
    assert_fails(pull_from(&looping), "redirects");
}

#[test]
fn throttling_is_waited_out_unless_it_is_to_last() {
    let throttled = |wait: &'static str| {
        let body = r#"{"errors": [{"message": "slow\u001b[2J down"}]}"#;
        faulty("manifests", 2, move |_| HttpReply::new(429, body).header("Retry-After", wait))
    };
    assert!(pull_from(&throttled("0")).is_ok());
    assert!(pull_from(&throttled("Thu, 01 Jan 2015 00:00:00 GMT")).is_ok());
    assert_fails(pull_from(&throttled("86400")), r"answered 429: slow\u{1b}[2J down");
    assert_fails(pull_from(&throttled("Fri, 01 Jan 2100 00:00:00 GMT")), "answered 429");
}

#[test]
fn a_failed_upload_starts_again_and_the_manifest_comes_last() {
    let upload = format!("digest=sha256%3A{}", layer_id());
    let registry = faulty(&upload, 1, |_| HttpReply::new(503, ""));
    client(&[]).push(&name(registry.address(), "app"), &sample()).unwrap();
    assert_eq!(registry.requests(&upload).iter().filter(|request| request.body == content(0)).count(), 2);
    assert_eq!(registry.requests("").last().unwrap().target, "/v2/app/manifests/latest");

    let refusing = faulty(&upload, 9, |_| HttpReply::new(413, ""));
    assert_fails(client(&[]).push(&name(refusing.address(), "app"), &sample()), "413");
    assert!(refusing.requests("manifests").is_empty());
}

#[test]
fn a_refused_mount_becomes_an_upload() {
    let registry = faulty("mount=", 9, |_| HttpReply::new(401, ""));
    let client = client(&[]);
    client.note_origin(&name(registry.address(), "private"), sample().layers());
    client.push(&name(registry.address(), "app"), &sample()).unwrap();
    assert_eq!(registry.requests(&format!("digest=sha256%3A{}", layer_id())).len(), 1);
}

#[test]
fn the_errors_of_a_content_network_are_retried() {
    for status in 520..=524 {
        let registry = faulty("manifests", 1, move |_| HttpReply::new(status, "").header("Retry-After", "0"));
        assert_eq!(pull_from(&registry).err(), None);
    }
}

#[test]
fn the_answer_to_a_finished_upload_may_take_longer_than_the_timeout() {
    let upload = format!("digest=sha256%3A{}", layer_id());
    let registry = faulty(&upload, 9, |_| {
        std::thread::sleep(Duration::from_secs(4));
        HttpReply::new(201, "")
    });
    client(&[("OVERPLY_TIMEOUT", "2")]).push(&name(registry.address(), "app"), &sample()).unwrap();
    assert_eq!(registry.requests(&upload).len(), 1);
}

#[test]
fn the_detail_of_each_error_is_shown() {
    let body = r#"{"errors": [{"message": "manifest invalid", "detail": "unknown media type"},
        {"code": "DENIED", "detail": {"quota": 5}}, {"message": "that is all", "detail": {}}]}"#;
    for status in [400, 403, 404] {
        let registry = faulty("manifests", 9, move |_| HttpReply::new(status, body));
        let expected = r#": manifest invalid: unknown media type; DENIED: {"quota":5}; that is all"#;
        assert_fails(pull_from(&registry), expected);
        assert_fails(client(&[]).push(&name(registry.address(), "app"), &sample()), expected);
    }
}
