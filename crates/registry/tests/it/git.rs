//! Checking out repositories from a real git server.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use overply_registry::{GitSecret, GitSource, Result};
use overply_testkit::{GitServer, HttpReply, HttpServer, Need, require, stdout_of};
use tempfile::TempDir;

use crate::fixture::{BASIC, assert_fails};

fn checkout(source: GitSource) -> Result<(String, TempDir)> {
    let dir = tempfile::tempdir().unwrap();
    Ok((source.checkout(dir.path())?, dir))
}

fn files(dir: &TempDir) -> Vec<String> {
    let listing =
        stdout_of(Command::new("find").args([".", "!", "-type", "d", "-printf", "%P\n"]).current_dir(dir));
    let mut files: Vec<_> = listing.lines().map(str::to_owned).collect();
    files.sort();
    files
}

#[test]
fn takes_a_branch_a_tag_or_a_commit() {
    if !require(&[Need::Program("git")]) {
        return;
    }
    let server = GitServer::start();
    let first = server.commit("app", &[("version", "1")]);
    server.git("app", &["tag", "-am", "One", "v1"]);
    let second = server.commit("app", &[("version", "2")]);
    let url = server.url("app");
    let at = |reference| GitSource { remote: &url, reference, ..GitSource::default() };
    for (reference, commit, version) in [
        (None, &second, "2"),
        (Some("main"), &second, "2"),
        (Some("v1"), &first, "1"),
        (Some(&*first), &first, "1"),
    ] {
        let (found, dir) = checkout(at(reference)).unwrap();
        assert_eq!((&found, &at(reference).commit().unwrap()), (commit, commit));
        assert_eq!(files(&dir), ["version"]);
        assert_eq!(fs::read_to_string(dir.path().join("version")).unwrap(), version);
    }
    assert_fails(checkout(at(Some("absent"))), "no branch or tag \"absent\"");
    assert!(checkout(GitSource { checksum: Some(&first[..8]), ..at(Some("v1")) }).is_ok());
    assert_fails(checkout(GitSource { checksum: Some(&first[..8]), ..at(None) }), &second);

    let (_, kept) = checkout(GitSource { keep_git_dir: true, ..at(Some("v1")) }).unwrap();
    assert_eq!(stdout_of(Command::new("git").arg("describe").current_dir(&kept)).trim(), "v1");
}

#[test]
fn takes_submodules_and_subdirectories_and_keeps_the_password_out() {
    if !require(&[Need::Program("git")]) {
        return;
    }
    let server = GitServer::start_with(Some(BASIC));
    let library = server.commit("lib", &[("lib.c", "")]);
    server.commit(
        "app",
        &[("src/run", ""), (".gitmodules", "[submodule \"l\"]\npath = src/lib\nurl = ../lib.git\n")],
    );
    fs::set_permissions(server.path("app").join("src/run"), fs::Permissions::from_mode(0o700)).unwrap();
    symlink("src", server.path("app").join("link")).unwrap();
    server.git("app", &["add", "-A"]);
    server.git("app", &["update-index", "--add", "--cacheinfo", &format!("160000,{library},src/lib")]);
    server.git("app", &["commit", "-qm", "Add a submodule"]);
    let url = server.url("app").replace("://", "://me:secret@");
    let whole = GitSource { remote: &url, submodules: true, ..GitSource::default() };

    whole.check_access().unwrap();
    assert!(GitSource { remote: &server.url("app"), ..whole }.check_access().is_err());
    let (_, dir) = checkout(GitSource { subdir: Some("src"), ..whole }).unwrap();
    assert_eq!(files(&dir), ["lib/lib.c", "run"]);
    let mode = |name| dir.path().join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("run"), mode("lib"), mode("lib/lib.c")], [0o755, 0o755, 0o644]);
    let bare = GitSource { submodules: false, ..whole };
    assert_eq!(files(&checkout(bare).unwrap().1), [".gitmodules", "link", "src/run"]);
    for subdir in ["link", "..", "absent"] {
        assert_fails(checkout(GitSource { subdir: Some(subdir), ..bare }), "no directory");
    }

    let (_, kept) = checkout(GitSource { keep_git_dir: true, ..whole }).unwrap();
    let holds_password = |name: &String| {
        fs::read(kept.path().join(name))
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains("me:secret"))
    };
    assert_eq!(files(&kept).into_iter().find(holds_password), None);
    let error =
        checkout(GitSource { remote: &url.replace("app", "absent"), ..whole }).unwrap_err().to_string();
    assert!(error.contains("not found") && !error.contains("secret"), "{error}");
}

#[test]
fn text_never_becomes_an_option_or_a_local_path() {
    if !require(&[Need::Program("git")]) {
        return;
    }
    let server = GitServer::start();
    let commit = server.commit("app", &[("file", "")]);
    let (url, local, marker) = (server.url("app"), server.path("app"), server.path("marker"));
    let option = format!("--upload-pack=touch {}", marker.display());
    for (remote, reference) in [(&*option, None), (&*option, Some(&*commit)), (&*url, Some(&*option))] {
        assert!(checkout(GitSource { remote, reference, ..GitSource::default() }).is_err());
    }
    assert!(!marker.exists());
    assert_fails(
        checkout(GitSource { remote: local.to_str().unwrap(), ..GitSource::default() }),
        "not allowed",
    );
}

fn checkout_with(remote: &str, secrets: &[(&str, &str)]) -> Result<(String, TempDir)> {
    let secrets: BTreeMap<String, Vec<u8>> =
        secrets.iter().map(|&(id, value)| (id.into(), value.into())).collect();
    checkout(GitSource { remote, secret: GitSecret::choose(remote, &secrets), ..GitSource::default() })
}

#[test]
fn secrets_are_chosen_in_buildkits_order() {
    if !require(&[Need::Program("git")]) {
        return;
    }
    let server = HttpServer::start(|_| HttpReply::new(404, ""));
    let [header, token] = ["HEADER", "TOKEN"].map(|kind| format!("GIT_AUTH_{kind}.{}", server.address()));
    let secrets = [
        (header.as_str(), "Bearer 1"),
        (token.as_str(), "2\n"),
        ("GIT_AUTH_HEADER", "Bearer 3"),
        ("GIT_AUTH_TOKEN", "4"),
        ("GIT_AUTH_TOKEN.other.test", "5"),
    ];
    let sent =
        ["Bearer 1", "basic eC1hY2Nlc3MtdG9rZW46Mg==", "Bearer 3", "basic eC1hY2Nlc3MtdG9rZW46NA==", ""];
    for (first, sent) in sent.into_iter().enumerate() {
        assert_fails(checkout_with(&server.url("/app.git"), &secrets[first..]), "not found");
        assert_eq!(server.requests("").pop().unwrap().header("authorization").unwrap_or_default(), sent);
    }
    assert_fails(checkout_with(&server.url("/app.git"), &[("GIT_AUTH_HEADER", "a\nb")]), "one line");
}

#[test]
fn a_secret_opens_a_repository_and_follows_no_redirect_to_another_host() {
    if !require(&[Need::Program("git")]) {
        return;
    }
    let server = GitServer::start_with(Some(BASIC));
    let commit = server.commit("app", &[("file", "")]);
    let secrets = [("GIT_AUTH_HEADER", BASIC)];
    assert_eq!(checkout_with(&server.url("app"), &secrets).unwrap().0, commit);

    let moved = |to: String| {
        HttpServer::start(move |_| {
            HttpReply::new(301, "").header("Location", &format!("{to}/info/refs?service=git-upload-pack"))
        })
    };
    assert_fails(
        checkout_with(&moved(server.url("app")).url("/old.git"), &secrets),
        "could not read Username",
    );
    let public = GitServer::start();
    let commit = public.commit("app", &[("file", "")]);
    assert_eq!(checkout_with(&moved(public.url("app")).url("/old.git"), &secrets).unwrap().0, commit);
}
