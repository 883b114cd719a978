//! What the host's git settings and the credentials of a URL may reach, and what they may not.

use overply_testkit::{GitServer, HttpReply, HttpServer, Need, require};

use crate::sandbox::{Sandbox, can_build};

/// `me:hunter2`.
const BASIC: &str = "Basic bWU6aHVudGVyMg==";

#[test]
fn a_password_or_token_in_a_url_is_sent_and_neither_shown_nor_kept() {
    if !can_build() || !require(&[Need::Program("git")]) {
        return;
    }
    let files =
        HttpServer::start(|request| match (request.header("authorization"), request.target.as_str()) {
            (Some(BASIC), "/file?token=hunter2") => HttpReply::new(200, "content"),
            _ => HttpReply::new(403, ""),
        });
    let git = GitServer::start_with(Some(BASIC));
    git.commit("app", &[("Dockerfile", "FROM scratch\nCOPY . /\n")]);
    let with_login = |url: String| url.replace("://", "://me:hunter2@");
    let (file, repository) = (with_login(files.url("/file?token=hunter2")), with_login(git.url("app")));
    let sandbox = Sandbox::new().with_env("OVERPLY_LOG", "debug");
    sandbox.write("../home/.gitconfig", "[credential]\nhelper = store\n");
    let from_argument = file.replace("hunter2", "$TOKEN");
    let dockerfile = format!(
        "FROM base\nARG TOKEN VERSION=7\nADD {file} /a\nADD {from_argument} /b\nADD --keep-git-dir {repository} /c\nRUN true\n"
    );
    let cache = "type=local,dest=../cache,compression=uncompressed";
    let built =
        sandbox.build(&dockerfile, &["--build-arg", "TOKEN=hunter2", "-t", "app", "--cache-to", cache]);
    let history = sandbox.run(&["history", "--no-trunc", "app"]).succeeds();
    assert!(history.stdout.contains(&format!("ADD {} /a", files.url("/file"))), "{}", history.stdout);
    assert!(history.stdout.contains("ARG TOKEN=*** VERSION=7"), "{}", history.stdout);

    let failing = |url: String| {
        sandbox.build(&format!("FROM scratch\nADD {url} /\n"), &[]).fails_with(&["Dockerfile:2"])
    };
    let outcomes = [
        built.succeeds(),
        history,
        sandbox
            .run(&["build", "--build-arg", "BUILDKIT_CONTEXT_KEEP_GIT_DIR=1", "-o", "../out", &repository])
            .succeeds(),
        sandbox
            .run(&["build", "--build-context", &format!("a={repository}?token=hunter2"), "."])
            .fails_with(&["token"]),
        sandbox.run(&["build", "-f", &file, "."]).fails_with(&["cannot read"]),
        failing(file.replace("file", "absent")),
        failing(file.replace("http", "ftp")),
        failing(file.replace("me:", "me:un/escaped")),
        failing(repository.replace("app", "absent")),
        failing(format!("{repository}?token=hunter2")),
    ];
    for outcome in outcomes {
        assert!(!format!("{outcome:?}").contains("hunter2"), "{}{}", outcome.stdout, outcome.stderr);
    }
    assert!(sandbox.path("out/.git/config").exists());
    assert_eq!(sandbox.shell("cd ..; grep -rl hunter2 store cache out home || true"), "");
}

#[test]
fn the_users_git_settings_open_a_repository_and_change_none_of_its_files() {
    if !can_build() || !require(&[Need::Program("git")]) {
        return;
    }
    let git = GitServer::start_with(Some(BASIC));
    git.commit("app", &[("file", "text\n"), (".gitattributes", "* filter=shout\n")]);
    std::os::unix::fs::symlink("file", git.path("app").join("link")).unwrap();
    git.commit("app", &[]);
    let sandbox = Sandbox::new()
        .with_env("GIT_CONFIG_PARAMETERS", "'core.autocrlf=true'")
        .with_env("GIT_PASSWORD", "hunter2");
    let settings = format!(
        "[core]\nsymlinks = false\n[filter \"shout\"]\nsmudge = tr a-z A-Z\n\
         [credential]\nhelper = \"!f() {{ echo username=me; echo password=$GIT_PASSWORD; }}; f\"\n\
         [url \"{}\"]\ninsteadOf = {}\n",
        git.url("app"),
        git.url("alias")
    );
    sandbox.write("../home/.gitconfig", settings);
    let files = sandbox.build_files(&format!("FROM scratch\nADD {} /\n", git.url("alias")), &[]);
    assert_eq!((files.read("file").as_str(), files.0.join("link").is_symlink()), ("text\n", true));
}

#[test]
fn a_secret_opens_a_git_context() {
    if !can_build() || !require(&[Need::Program("git")]) {
        return;
    }
    let git = GitServer::start_with(Some("basic eC1hY2Nlc3MtdG9rZW46NA=="));
    git.commit("app", &[("Dockerfile", "FROM scratch\nCOPY . /\n")]);
    let sandbox = Sandbox::new().with_env("GIT_AUTH_TOKEN", "4");
    sandbox.run(&["build", &git.url("app")]).fails_with(&["git repository"]);
    sandbox.run(&["build", "--secret", "id=GIT_AUTH_TOKEN", &git.url("app")]).succeeds();
}
