//! `login`, `push` and `pull` against the reference registry.

use std::fs::{self, File};

use overply_testkit::{Need, Registry, RegistryOptions, require};
use serde_json::json;

use super::fixture::{count, foreign_image, image, listed, load, open_sandbox, requests, tags};
use crate::sandbox::{Outcome, Sandbox};

fn login(sandbox: &Sandbox, registry: &Registry, password: &str) -> Outcome {
    let input = File::open(sandbox.write("password", password)).unwrap();
    let args = ["login", registry.address(), "-u", "me", "--password-stdin"];
    Outcome::of(sandbox.command().args(args).stdin(input))
}

#[test]
fn a_private_registry_needs_its_authority_and_a_login() {
    if !require(&[Need::Registry]) {
        return;
    }
    let options = RegistryOptions { tls: true, login: Some(("me", "se cret")), ..RegistryOptions::default() };
    let (registry, sandbox, app) = (Registry::start_with(options), open_sandbox(), image(&["a", "b"]));
    let name = format!("{}/team/app:1", registry.address());
    load(&sandbox, &[&name], &[&app]);
    sandbox.run(&["push", &name]).fails_with(&["TLS", "ca.crt"]);
    let certificates = sandbox.path("home/.config/docker/certs.d").join(registry.address());
    fs::create_dir_all(&certificates).unwrap();
    fs::copy(registry.ca_certificate(), certificates.join("ca.crt")).unwrap();
    sandbox.run(&["push", &name]).fails_with(&["denied", "overply login"]);
    sandbox.run(&["login", registry.address()]).fails_with(&["terminal", "--password-stdin"]);
    login(&sandbox, &registry, "wrong").fails_with(&["denied"]);
    assert!(!sandbox.path("home/.docker/config.json").exists());
    login(&sandbox, &registry, "se cret\r\n").succeeds();

    let pushed = sandbox.run(&["push", &name]).succeeds();
    assert!(pushed.stdout.starts_with(&format!("1: digest: {} ", app.digest())), "{pushed:?}");
    assert_eq!(pushed.stderr.matches(": uploaded").count(), 2, "{pushed:?}");
    sandbox.run(&["rmi", &name]).succeeds();
    assert_eq!(count(&sandbox, "blobs/sha256"), 0);
    sandbox.run(&["logout", registry.address()]).succeeds();
    sandbox.run(&["pull", &name]).fails_with(&["denied", "overply login"]);
    login(&sandbox, &registry, "se cret").succeeds();
    let pulled = sandbox.run(&["pull", "--json", &name]).succeeds().json();
    assert_eq!((&pulled[0]["id"], &pulled[0]["digest"]), (&json!(app.id()), &json!(app.digest())));
    assert_eq!(count(&sandbox, "data/snapshots"), 2);
}

#[test]
fn no_blob_moves_twice() {
    if !require(&[Need::Registry]) {
        return;
    }
    let (registry, sender, receiver) = (Registry::start(), open_sandbox(), open_sandbox());
    let name = |rest: &str| format!("{}/{rest}", registry.address());
    let (old, new) = (image(&["a"]), image(&["a", "b"]));
    load(&sender, &[&name("app:1")], &[&old]);
    load(&sender, &[&name("app:2")], &[&new]);
    sender.run(&["push", &name("app")]).fails_with(&["no such image", "overply tag"]);
    let pushed = sender.run(&["push", "--all-tags", "--json", &name("app")]).succeeds().json();
    assert_eq!(pushed[1]["digest"], json!(new.digest()));

    receiver.run(&["pull", &name("app:3")]).fails_with(&["app:3", "not found"]);
    assert_eq!(receiver.run(&["pull", "-q", &name("app:1")]).succeeds().stderr, "");
    assert!(receiver.run(&["pull", &name("app:1")]).succeeds().stdout.contains("up to date"));
    let pinned = name(&format!("app@{}", new.digest()));
    receiver.run(&["pull", &pinned]).succeeds();
    assert_eq!(listed(&receiver, &["-f", "dangling=true"])[0]["digests"], json!([pinned]));
    receiver.run(&["tag", &pinned, &name("other")]).succeeds();
    assert_eq!(receiver.run(&["push", &name("other")]).succeeds().stderr.matches("mounted").count(), 2);
    let all = receiver.run(&["pull", "--all-tags", "--json", &name("app")]).succeeds().json();
    assert_eq!([&all[0]["updated"], &all[1]["updated"]], [false, true]);
    for layer in new.layers() {
        assert_eq!(["PUT", "GET"].map(|method| requests(&registry, method, layer.digest)), [1, 1]);
    }
}

#[test]
fn several_platforms_travel_under_an_index() {
    if !require(&[Need::Registry]) {
        return;
    }
    let (registry, sender, receiver) = (Registry::start(), open_sandbox(), open_sandbox());
    let (native, foreign) = (image(&["a"]), foreign_image(&["b"]));
    let name = format!("{}/app:1", registry.address());
    load(&sender, &[&name], &[&native, &foreign]);
    sender.run(&["push", &name]).succeeds();
    let pull = |args: &[&str]| receiver.run(&[&["pull", "--json", &name], args].concat());
    assert_eq!(pull(&[]).succeeds().json()[0]["id"], json!(native.id()));
    assert_eq!(pull(&["--platform", "linux/s390x"]).succeeds().json()[0]["id"], json!(foreign.id()));
    pull(&["--platform", "linux/riscv64"]).fails_with(&["riscv64", "linux/s390x"]);
    assert_eq!(tags(&receiver, &[]).len(), 2);

    sender.run(&["push", "--platform", "linux/s390x", &name]).succeeds();
    pull(&["--platform", &native.platform().to_string()]).fails_with(&["is made for linux/s390x"]);
    assert!(pull(&[]).succeeds().stderr.contains("is made for linux/s390x"));
    assert_eq!(tags(&receiver, &[]).len(), 1);
}
