//! Logging in and out, with Docker's config file and with a credential helper.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use overply_registry::{Error, SavedIn};
use overply_testkit::{
    HttpReply, HttpRequest, HttpServer, Need, Registry, RegistryOptions, require, stdout_of,
};
use serde_json::{Value, json};

use crate::fixture::*;

const HELPER: &str = r#"#!/bin/sh
vault="$0.vault"
[ "$1" = store ] && exec cat > "$vault"
grep -qF "$(cat)" "$vault" 2>/dev/null || { echo "credentials not found in native keychain"; exit 1; }
if [ "$1" = get ]; then cat "$vault"; else rm "$vault"; fi
"#;

fn guarded_registry() -> Registry {
    Registry::start_with(RegistryOptions { login: Some(("me", "secret")), ..Default::default() })
}

#[test]
fn a_login_is_checked_saved_and_erased() {
    if !require(&[Need::Registry]) {
        return;
    }
    let (registry, dir) = (guarded_registry(), tempfile::tempdir().unwrap());
    let (address, path) = (registry.address(), dir.path().join("config.json"));
    let saved = || serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap();
    fs::write(&path, r#"{"psFormat": "kept"}"#).unwrap();
    let client = client(&[("DOCKER_CONFIG", dir.path().to_str().unwrap())]);
    let reference = name(address, "app");

    assert!(matches!(client.push(&reference, &sample()), Err(Error::Denied { .. })));
    assert!(matches!(client.login(address, "me", "wrong"), Err(Error::Denied { .. })));
    assert_eq!(saved(), json!({"psFormat": "kept"}));

    let place = client.login(&format!("https://{address}/v2/"), "me", "secret").unwrap();
    assert_eq!(place, SavedIn::File(path.clone()));
    assert_eq!(saved(), json!({"psFormat": "kept", "auths": {address: {"auth": "bWU6c2VjcmV0"}}}));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    client.push(&reference, &sample()).unwrap();
    assert_pulls(&client, &reference);

    assert!(client.logout(address).unwrap());
    assert!(!client.logout(address).unwrap());
    assert_fails(pull(&client, &reference), "denied");
}

#[test]
fn a_helper_keeps_the_password_out_of_the_file() {
    if !require(&[Need::Registry]) {
        return;
    }
    let (registry, dir) = (guarded_registry(), tempfile::tempdir().unwrap());
    let (address, home) = (registry.address(), dir.path().to_str().unwrap());
    fs::write(dir.path().join("config.json"), json!({"credHelpers": {address: "test"}}).to_string()).unwrap();
    let client = client(&[("DOCKER_CONFIG", home), ("PATH", &format!("{home}:/usr/bin:/bin"))]);
    let reference = name(address, "app");
    assert_fails(pull(&client, &reference), "docker-credential-test");

    // A program that this process wrote could still be open for writing in another test's child.
    fs::write(dir.path().join("script"), HELPER).unwrap();
    stdout_of(Command::new("install").args(["script", "docker-credential-test"]).current_dir(home));
    assert_fails(pull(&client, &reference), "denied");
    assert_eq!(
        client.login(address, "me", "secret").unwrap(),
        SavedIn::Helper("docker-credential-test".into())
    );
    assert!(!fs::read_to_string(dir.path().join("config.json")).unwrap().contains("bWU6"));
    client.push(&reference, &sample()).unwrap();

    assert!(client.logout(address).unwrap());
    assert_fails(pull(&client, &reference), "denied");
}

#[test]
fn a_helper_is_asked_again_when_its_credentials_expire() {
    for (uses_tokens, refusal) in [(false, 401), (false, 403), (true, 401)] {
        let expired = Arc::new(AtomicBool::new(false));
        let has_expired = expired.clone();
        // The password is `me:secret` at first, and then `a:b`.
        let is_current = move |request: &HttpRequest| {
            request.header("authorization")
                == Some(if has_expired.load(SeqCst) { "Basic YTpi" } else { BASIC })
        };
        let knows = is_current.clone();
        let tokens = HttpServer::start(move |request| {
            HttpReply::new(if knows(request) { 200 } else { 401 }, r#"{"token": "good"}"#)
        });
        let challenge =
            if uses_tokens { format!("Bearer realm={}", tokens.url("/")) } else { "Basic".into() };
        let registry = scripted(move |request| match request.header("authorization") {
            Some(header) if header == "Bearer good" || is_current(request) => None,
            Some(_) => Some(HttpReply::new(refusal, "")),
            None => Some(HttpReply::new(401, "").header("WWW-Authenticate", &challenge)),
        });
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().to_str().unwrap();
        fs::write(dir.path().join("config.json"), r#"{"credsStore": "test"}"#).unwrap();
        fs::write(dir.path().join("script"), "#!/bin/sh\ncat \"$0.vault\"").unwrap();
        stdout_of(Command::new("install").args(["script", "docker-credential-test"]).current_dir(home));
        let issue = |user: &str, secret: &str| {
            let answer = json!({"Username": user, "Secret": secret}).to_string();
            fs::write(dir.path().join("docker-credential-test.vault"), answer).unwrap();
        };
        let client = client(&[("DOCKER_CONFIG", home), ("PATH", &format!("{home}:/usr/bin:/bin"))]);
        let reference = name(registry.address(), "app");

        issue("me", "secret");
        assert_pulls(&client, &reference);
        expired.store(true, SeqCst);
        assert_fails(client.push(&reference, &sample()), "denied");
        issue("a", "b");
        client.push(&reference, &sample()).unwrap();
    }
}
