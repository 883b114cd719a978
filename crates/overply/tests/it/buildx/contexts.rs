//! What the client sends, or names for the server to fetch.

use std::fs::File;

use overply_testkit::{GitServer, HttpReply, HttpServer, Need, Unpacked, require};

use super::{Builder, can_serve};
use crate::sandbox::Outcome;

#[test]
fn a_sent_context_gives_the_same_files_as_one_read_in_place() {
    if !can_serve() {
        return;
    }
    let Builder { sandbox, server: _server } = &Builder::start();
    sandbox.shell(
        "mkdir -p 'a b/é+%' logs deep/er; echo x > 'a b/é+%/f'; : > empty; ln -s deep/er link; mkfifo fifo
         echo 1 > deep/er/one; ln deep/er/one deep/two; chmod 4751 deep/two; chmod 1777 deep; chown 7:7 empty
         seq 500000 > large; echo no > logs/a; echo yes > logs/keep; echo n > \"$(printf 'bad\\377')\"
         printf '\\357\\273\\277/logs\\r\\n!logs/keep\\r\\nDockerfile\\r\\n' > .dockerignore",
    );
    for dockerfile in [
        "FROM scratch\nCOPY . /all\n",
        "FROM base\nCOPY [\"a b/é+%\", \"link\", \"l*e\", \"/some/\"]\nCOPY --parents deep/**/one /parents/\n\
         RUN --mount=source=logs,target=/m cp -r /m /mounted\n",
    ] {
        sandbox.buildx_build(dockerfile, &["-o", "type=oci,dest=../sent.tar"]).succeeds();
        let in_place = sandbox.build_and_unpack(dockerfile, &["--no-cache"]).listing();
        Unpacked::new(&sandbox.path("sent.tar")).listing().assert_same(&in_place);
    }
    sandbox
        .buildx_build("FROM scratch\nCOPY logs/a /\n", &[])
        .fails_with(&["/logs/a", "line 1 of .dockerignore"]);
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen_and_only_it_is_stored() {
    if !can_serve() {
        return;
    }
    let Builder { sandbox, server: _server } = &Builder::start();
    sandbox.shell("for name in a b c d e f; do head -c 3000000 /dev/urandom > $name; done");
    let build = |text: &str| {
        sandbox.shell(&format!("echo {text} > z; touch -d @1000 z"));
        let log = sandbox.buildx_build("FROM scratch\nCOPY . /\n", &["-o", "../out"]).succeeds().stderr;
        sandbox.shell("diff -r . ../out");
        (log.contains("CACHED"), sandbox.shell("du -sk ../store | cut -f1").trim().parse::<u64>().unwrap())
    };
    let [(_, first), (is_cached, _), (is_edit_cached, last)] = ["one", "one", "two"].map(build);
    assert!(is_cached && !is_edit_cached);
    assert!(last < first + 1500, "from {first} to {last} KiB");
}

#[test]
fn named_contexts_and_standard_input_are_fetched() {
    if !can_serve() {
        return;
    }
    let Builder { sandbox, server: _server } = &Builder::start();
    sandbox.shell(
        "mkdir ../other; echo kept > ../other/a; echo no > ../other/b; echo b > ../other/.dockerignore
         echo own > c; echo no > d; echo c > .dockerignore; echo d > Dockerfile.dockerignore",
    );
    let dockerfile = "FROM other\nCOPY ? /\n";
    sandbox.buildx_build(dockerfile, &["--build-context", "other=../other", "-o", "../out"]).succeeds();
    assert_eq!(sandbox.shell("ls ../out"), "a\nc\n");

    sandbox.shell("printf 'FROM scratch\\nCOPY d /\\n' > Dockerfile; tar -czf ../context.tgz Dockerfile d");
    let tar = File::open(sandbox.path("context.tgz")).unwrap();
    Outcome::of(sandbox.client("docker-buildx").args(["build", "-o", "../piped", "-"]).stdin(tar)).succeeds();
    assert_eq!(sandbox.shell("ls ../piped"), "d\n");
}

#[test]
fn git_and_urls_are_contexts_dockerfiles_and_bake_files() {
    if !can_serve() || !require(&[Need::Program("git")]) {
        return;
    }
    let Builder { sandbox, server: _server } = &Builder::start();
    let (git, dockerfile) = (GitServer::start_with(Some("Bearer hush")), "FROM scratch\nCOPY f /\n");
    let bake = "target \"default\" {\n context = \"sub\"\n output = [\"../baked\"]\n}\n";
    let files = [("Dockerfile", dockerfile), ("f", "top"), ("sub/Dockerfile", dockerfile), ("sub/f", "sub")];
    git.commit("app", &[&files[..], &[("docker-bake.hcl", bake)]].concat());
    let with_login = |args: &[&str]| {
        let mut buildx = sandbox.client("docker-buildx");
        Outcome::of(
            buildx.env("HEADER", "Bearer hush").env("BUILDX_BAKE_GIT_AUTH_HEADER", "Bearer hush").args(args),
        )
    };
    let build = ["build", "--secret", "id=GIT_AUTH_HEADER,env=HEADER", "-o", "../out", &git.url("app")];
    with_login(&build).succeeds();
    with_login(&["bake", "--allow", "fs=*", &git.url("app")]).succeeds();
    assert_eq!(sandbox.shell("cat ../out/f ../baked/f"), "topsub");
    sandbox.buildx(&["build", &git.url("app")]).fails_with(&["app.git"]);
    git.commit("app", &[("Dockerfile.rego", "package docker\n")]);
    with_login(&build).fails_with(&["source policies are not supported"]);

    sandbox.write("Dockerfile", dockerfile);
    sandbox.shell("printf packed > f; tar -czf ../t.tgz Dockerfile f; printf local > f");
    let archive = std::fs::read(sandbox.path("t.tgz")).unwrap();
    let server = HttpServer::start(move |request| match request.path() {
        "/t.tgz" => HttpReply::new(200, archive.clone()),
        _ => HttpReply::new(200, dockerfile),
    });
    sandbox.buildx(&["build", "-o", "../packed", &server.url("/t.tgz")]).succeeds();
    sandbox.buildx(&["build", "-o", "../local", "-f", &server.url("/Dockerfile"), "."]).succeeds();
    assert_eq!(sandbox.shell("cat ../packed/f ../local/f"), "packedlocal");
}

#[test]
fn bake_runs_a_common_step_once_and_builds_one_target_from_another() {
    if !can_serve() {
        return;
    }
    let Builder { sandbox, server: _server } = &Builder::start();
    let work =
        "FROM base AS work\nENV FROM_PARENT=yes\nCOPY f /\nRUN cat /proc/sys/kernel/random/uuid >/id\n";
    sandbox.write("Dockerfile", format!("{work}FROM scratch AS id\nCOPY --from=work /id /\n"));
    sandbox.write("child", "FROM parent\nRUN echo $FROM_PARENT >>/f\n");
    sandbox.write("f", "sent\n");
    let base = (sandbox.base)().context();
    let targets = serde_json::json!({ "target": {
        "work": { "contexts": { "base": base }, "target": "work", "output": ["type=oci,dest=work.tar"] },
        "id": { "contexts": { "base": base }, "output": ["id"] },
        "child": { "dockerfile": "child", "contexts": { "parent": "target:work", "other": "target:id" }, "output": ["type=oci,dest=child.tar"] },
    }});
    sandbox.write("docker-bake.json", targets.to_string());
    let unpack = |name: &str| Unpacked::new(&sandbox.context().join(name));
    sandbox.buildx(&["bake", "--allow", "fs=*", "work", "id", "child"]).succeeds();
    let (first, child) = (sandbox.shell("cat id/id"), unpack("child.tar"));
    assert_eq!(
        [unpack("work.tar").read("id"), child.read("id"), child.read("f")],
        [&*first, &*first, "sent\nyes\n"]
    );

    sandbox.buildx(&["bake", "--allow", "fs=*", "--no-cache", "work", "id", "child"]).succeeds();
    let second = unpack("work.tar").read("id");
    assert_ne!(second, first);
    assert_eq!([unpack("child.tar").read("id"), sandbox.shell("cat id/id")], [&*second; 2]);
}
