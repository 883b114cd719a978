//! Bearer and identity tokens, and where credentials may go.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use overply_testkit::{HttpReply, HttpRequest, HttpServer};
use serde_json::json;

use crate::fixture::*;

fn challenge(realm: &str) -> HttpReply {
    HttpReply::new(401, "").header("WWW-Authenticate", &format!(r#"Bearer realm="{realm}",service="test""#))
}

/// A token server that gives `answer`, and a registry that takes only the token `good`.
fn servers(answer: impl Fn(&HttpRequest) -> HttpReply + Send + Sync + 'static) -> (HttpServer, HttpServer) {
    let tokens = HttpServer::start(answer);
    let realm = tokens.url("/token");
    let admitted = |request: &HttpRequest| request.header("authorization") == Some("Bearer good");
    (tokens, scripted(move |request| (!admitted(request)).then(|| challenge(&realm))))
}

fn good_token(_: &HttpRequest) -> HttpReply {
    HttpReply::new(200, r#"{"token": "good", "expires_in": 3600}"#)
}

#[test]
fn one_anonymous_token_serves_a_whole_pull() {
    let (tokens, registry) = servers(good_token);
    assert_pulls(&client(&[]), &name(registry.address(), "team/app"));
    let asked: Vec<_> = tokens.requests("").into_iter().map(|request| request.target).collect();
    assert_eq!(asked, ["/token?service=test&scope=repository%3Ateam%2Fapp%3Apull"]);
}

#[test]
fn the_password_goes_to_the_token_server_and_a_mount_asks_for_both_repositories() {
    let (tokens, registry) = servers(good_token);
    let client = client_with_password(registry.address());
    client.note_origin(&name(registry.address(), "base"), sample().layers());
    client.push(&name(registry.address(), "app"), &sample()).unwrap();
    assert!(tokens.requests("").iter().all(|request| request.header("authorization") == Some(BASIC)));
    assert_eq!(tokens.requests("app%3Apull%2Cpush&scope=repository%3Abase%3Apull").len(), 1);
    assert!(registry.requests("").iter().all(|request| request.header("authorization") != Some(BASIC)));
    assert_eq!(
        registry.requests(&format!("session?state=1&digest=sha256%3A{}", layer_id()))[0].body,
        content(0)
    );
}

#[test]
fn a_login_saves_the_identity_token_and_later_trades_it() {
    let (tokens, registry) = servers(|request| match request.method.as_str() {
        "GET" => HttpReply::new(200, r#"{"token": "good", "refresh_token": "r/1"}"#),
        _ => HttpReply::new(200, r#"{"access_token": "good"}"#),
    });
    let dir = tempfile::tempdir().unwrap();
    let client = client(&[("DOCKER_CONFIG", dir.path().to_str().unwrap())]);
    client.login(registry.address(), "me", "secret").unwrap();
    let saved = std::fs::read_to_string(dir.path().join("config.json")).unwrap();
    assert!(saved.contains(r#""identitytoken": "r/1""#) && !saved.contains("bWU6c2VjcmV0"), "{saved}");

    assert_pulls(&client, &name(registry.address(), "app"));
    let form = String::from_utf8(tokens.requests("")[1].body.clone()).unwrap();
    assert!(form.starts_with("grant_type=refresh_token&refresh_token=r%2F1&"), "{form}");
}

#[test]
fn a_registry_token_needs_no_token_server() {
    let (tokens, registry) = servers(good_token);
    let client = client_with_entry(registry.address(), r#"{"registrytoken": "good"}"#);
    assert_pulls(&client, &name(registry.address(), "app"));
    assert!(tokens.requests("").is_empty());
}

#[test]
fn a_rejected_token_is_renewed_once() {
    let issued = Arc::new(AtomicUsize::new(0));
    let (tokens, registry) = servers(move |request| match issued.fetch_add(1, SeqCst) {
        1 => good_token(request),
        _ => HttpReply::new(200, r#"{"token": "stale"}"#),
    });
    assert_pulls(&client(&[]), &name(registry.address(), "app"));
    assert_fails(pull(&client(&[]), &name(registry.address(), "app")), "denied");
    assert_eq!(tokens.requests("").len(), 4);
}

#[test]
fn credentials_stay_behind_when_a_download_or_an_upload_moves_to_another_host() {
    let storage = scripted(|_| None);
    let elsewhere = storage.url("");
    let registry = scripted(move |request| match request.header("authorization") {
        None => Some(HttpReply::new(401, "").header("WWW-Authenticate", "Basic realm=\"test\"")),
        _ if request.method == "POST" => {
            Some(HttpReply::new(202, "").header("Location", &format!("{elsewhere}/up")))
        }
        _ if request.method == "GET" && request.target.contains("/blobs/") => {
            Some(HttpReply::new(307, "").header("Location", &format!("{elsewhere}{}", request.target)))
        }
        _ => None,
    });
    let (client, reference) = (client_with_password(registry.address()), name(registry.address(), "app"));
    assert_pulls(&client, &reference);
    client.push(&reference, &sample()).unwrap();
    assert_eq!(storage.requests("").len(), 4);
    assert!(storage.requests("").iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn the_target_of_a_redirect_is_answered_with_its_own_credentials() {
    let tokens = HttpServer::start(good_token);
    let wanted = format!(r#"Bearer realm="{}",scope="repository:far/app:pull,push""#, tokens.url("/token"));
    let target = scripted(move |request| {
        let admitted = request.header("authorization") == Some("Bearer good");
        (!admitted).then(|| HttpReply::new(401, "").header("WWW-Authenticate", &wanted))
    });
    let elsewhere = target.url("");
    let front = HttpServer::start(move |request| match request.header("authorization") {
        Some(BASIC) => HttpReply::new(307, "").header("Location", &format!("{elsewhere}{}", request.target)),
        _ => HttpReply::new(401, "").header("WWW-Authenticate", "Basic realm=\"test\""),
    });
    let reference = name(front.address(), "app");
    let sent = |server: &HttpServer| -> Vec<_> {
        server.requests("").iter().map(|request| request.header("authorization").map(str::to_owned)).collect()
    };

    assert_pulls(&client_with_password(front.address()), &reference);
    assert_eq!(tokens.requests("")[0].target, "/token?scope=repository%3Afar%2Fapp%3Apull%2Cpush");
    assert_eq!(sent(&tokens), [None]);

    let both =
        json!({"auths": {front.address(): {"auth": "bWU6c2VjcmV0"}, target.address(): {"auth": "YTpi"}}});
    client(&[("DOCKER_AUTH_CONFIG", &both.to_string())]).push(&reference, &sample()).unwrap();
    assert!(sent(&tokens)[1..].iter().all(|header| header.as_deref() == Some("Basic YTpi")));
    assert_eq!(target.requests(&format!("digest=sha256%3A{}", layer_id())).len(), 1);
    assert!(!sent(&target).contains(&Some(BASIC.into())));
}

#[test]
fn an_identity_token_does_not_follow_a_redirect() {
    let stranger = HttpServer::start(good_token);
    let elsewhere = stranger.url("/token");
    let (_tokens, registry) = servers(move |_| HttpReply::new(307, "").header("Location", &elsewhere));
    let client = client_with_entry(registry.address(), r#"{"identitytoken": "r"}"#);
    assert_fails(pull(&client, &name(registry.address(), "app")), "redirects our credentials");
    assert!(stranger.requests("").is_empty());
}
