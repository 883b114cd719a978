//! ADD of URLs and git repositories, and contexts that are either.

use std::sync::{Arc, Mutex};

use overply_testkit::{GitServer, HttpReply, HttpServer, Need, require};

use crate::sandbox::{Sandbox, can_build};

#[test]
fn a_url_is_asked_again_by_its_etag_unless_a_checksum_pins_it() {
    if !can_build() {
        return;
    }
    let content = Arc::new(Mutex::new("one"));
    let served = content.clone();
    let server = HttpServer::start(move |request| match *served.lock().unwrap() {
        content if request.header("if-none-match") == Some(&format!("\"{content}\"")) => {
            HttpReply::new(304, "")
        }
        content => HttpReply::new(200, content).header("ETag", &format!("\"{content}\"")),
    });
    let (sandbox, url) = (Sandbox::new(), server.url("/some/name.txt"));
    let dockerfile = format!("FROM scratch\nADD {url} /d/\n");
    assert_eq!(sandbox.build_and_unpack(&dockerfile, &[]).listing().node("d/name.txt").mode, 0o600);
    assert!(sandbox.build_events(&dockerfile, &[]).ran().is_empty());
    *content.lock().unwrap() = "two";
    assert_eq!(sandbox.build_files(&dockerfile, &[]).read("d/name.txt"), "two");

    let pinned = |content: &str| {
        let digest = sandbox.shell(&format!("printf {content} | sha256sum | head -c 64"));
        format!("FROM scratch\nADD --checksum=sha256:{digest} {url} /f\n")
    };
    sandbox.build(&pinned("one"), &[]).fails_with(&["wrong content", "Dockerfile:2:1"]);
    assert_eq!(sandbox.build_files(&pinned("two"), &[]).read("f"), "two");
    let requests = server.requests("").len();
    sandbox.build(&pinned("two"), &[]).succeeds();
    assert_eq!(server.requests("").len(), requests);
}

#[test]
fn a_downloaded_tar_is_unpacked_on_request_or_as_a_context() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(
        "printf 'FROM scratch\\nCOPY f /\\n' > Dockerfile; echo x > f; tar -czf ../t.tgz Dockerfile f",
    );
    let archive = std::fs::read(sandbox.path("t.tgz")).unwrap();
    let server = HttpServer::start(move |_| HttpReply::new(200, archive.clone()));
    let url = server.url("/t.tgz");
    let files = sandbox.build_files(&format!("FROM scratch\nADD {url} /\nADD --unpack {url} /u\n"), &[]);
    assert_eq!(files.paths(), ["t.tgz", "u/Dockerfile", "u/f"]);
    sandbox.run(&["build", "-o", "../out", &url]).succeeds();
    assert_eq!(sandbox.shell("ls ../out"), "f\n");
}

#[test]
fn a_git_repository_is_a_source_or_a_context() {
    if !can_build() || !require(&[Need::Program("git")]) {
        return;
    }
    let (sandbox, git) = (Sandbox::new(), GitServer::start());
    let first =
        git.commit("app.git", &[("sub/Dockerfile", "FROM scratch\nCOPY version /\n"), ("sub/version", "1")]);
    let url = git.url("app.git");
    let dockerfile = format!("FROM scratch\nADD {url} /plain\nADD --keep-git-dir {url} /kept\n");
    let files = sandbox.build_files(&dockerfile, &[]);
    assert_eq!([files.0.join("plain/.git").exists(), files.0.join("kept/.git").exists()], [false, true]);
    assert!(sandbox.build_events(&dockerfile, &[]).ran().is_empty());
    git.commit("app.git", &[("sub/version", "2")]);
    assert_eq!(sandbox.build_files(&dockerfile, &[]).read("plain/sub/version"), "2");
    sandbox.build(&format!("FROM scratch\nADD --checksum={first} {url} /\n"), &[]).fails_with(&[&first[..7]]);
    sandbox.run(&["build", "-o", "../out", &format!("{url}#{first}:sub")]).succeeds();
    assert_eq!(sandbox.shell("cat ../out/version"), "1");
}

#[test]
fn the_epoch_can_come_from_a_commit_or_a_download() {
    if !can_build() || !require(&[Need::Program("git")]) {
        return;
    }
    let dockerfile = "ARG SOURCE_DATE_EPOCH=context\nFROM scratch\nARG SOURCE_DATE_EPOCH\nCOPY <<END /\n$SOURCE_DATE_EPOCH\nEND\n";
    let (sandbox, git) = (Sandbox::new(), GitServer::start());
    git.commit("app.git", &[("Dockerfile", dockerfile)]);
    let committed = git.git("app.git", &["log", "-1", "--format=%ct"]);
    let server = HttpServer::start(move |_| {
        HttpReply::new(200, dockerfile).header("Last-Modified", "Thu, 01 Jan 1970 01:00:00 GMT")
    });
    for (context, epoch) in [(git.url("app.git"), committed.trim()), (server.url("/Dockerfile"), "3600")] {
        sandbox.run(&["build", "-o", "../out", &context]).succeeds();
        assert_eq!(sandbox.shell("cat ../out/END; stat -c %Y ../out/END"), format!("{epoch}\n{epoch}\n"));
    }
}
