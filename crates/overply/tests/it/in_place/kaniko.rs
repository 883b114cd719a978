//! Kaniko's command line, through `/kaniko/executor`.

use std::fs;

use overply_testkit::{GitServer, HttpReply, HttpServer, Registry, RegistryOptions, Unpacked};

use super::fixture::{Check, Cluster};
use crate::sandbox::{Outcome, Sandbox};

pub const CHECKS: [Check; 9] = [
    ("entrypoint", the_entrypoint_builds_the_workspace),
    ("flags", flags_shape_the_image),
    ("contexts", every_context_obeys_its_ignore_file),
    ("logins", logins_and_certificates_are_found),
    ("mirrors", mirrors_and_immutable_tags),
    ("steps", the_cache_lasts_for_its_time),
    ("failures", a_failure_pushes_no_tag),
    ("reuse", a_pod_says_once_that_it_reuses_no_step),
    ("usage", what_is_not_supported_is_named),
];

/// A script in which `$R` is the cluster's registry, and the context's Dockerfile has `steps` after its base.
fn job(cluster: &Cluster, sandbox: &Sandbox, steps: &str, flags: &[&str], script: &str) -> Outcome {
    let address = cluster.registry.address();
    sandbox.write("Dockerfile", format!("FROM {address}/base AS base\n{steps}\n"));
    cluster.job(sandbox, &[&[&*format!("--env=R={address}")], flags].concat(), script)
}

fn pull(sandbox: &Sandbox, name: &str) -> Unpacked {
    sandbox.shell(&format!(
        "rm -rf ../pulled; skopeo copy --src-tls-verify=false docker://{name} oci:../pulled:latest"
    ));
    Unpacked::new(&sandbox.path("pulled"))
}

fn the_entrypoint_builds_the_workspace(cluster: &Cluster) {
    let (sandbox, address) = (Sandbox::new(), cluster.registry.address());
    let dockerfile = format!("FROM {address}/base\nWORKDIR /workspace\nCOPY file .\nRUN cp file copy\n");
    sandbox.write("Dockerfile", dockerfile);
    sandbox.write("file", "context");
    fs::write(sandbox.path("log"), "").unwrap();
    let line = format!(
        "-v {}:/workspace:ro -v {}:/dev/termination-log overply:kaniko -d {address}/app --destination={address}/app:v2 \
         --digest-file=/dev/termination-log --image-name-with-digest-file /builds/new/names \
         --image-name-tag-with-digest-file /builds/tags --tarPath=/builds/image.tar --oci-layout-path /builds/layout \
         --snapshotMode=redo --use-new-run --compressed-caching=false --cleanup --cache=false --target=",
        sandbox.context().display(),
        sandbox.path("log").display()
    );
    Outcome::of(cluster.container(&sandbox, &Vec::from_iter(line.split(' '))).arg("")).succeeds();
    let inspect =
        format!("skopeo inspect --tls-verify=false --format {{{{.Digest}}}} docker://{address}/app:v2");
    let (digest, read) = (sandbox.shell(&inspect), |name| fs::read_to_string(sandbox.path(name)).unwrap());
    assert_eq!(read("log"), digest.trim());
    assert_eq!(read("new/names"), format!("{address}/app@{digest}").repeat(2));
    assert_eq!(read("tags"), format!("{address}/app:latest@{digest}{address}/app:v2@{digest}"));
    let image = pull(&sandbox, &format!("{address}/app"));
    assert_eq!(image.read("workspace/copy"), "context");
    assert_eq!(Unpacked::new(&sandbox.path("layout")).manifest, image.manifest);
    assert!(cluster.docker.load(&sandbox.path("image.tar")).contains("/app:v2"));
}

fn flags_shape_the_image(cluster: &Cluster) {
    let sandbox = Sandbox::new();
    let steps = "ARG GIVEN BARE UNSET=default\nRUN echo $GIVEN $BARE [$UNSET] $(cat /tools/file) >/out\nRUN touch /more
COPY Dockerfile /tools/
FROM base AS unused\nRUN echo ran >>/tools/log\nFROM base AS wanted\nFROM base\nRUN false";
    let script = "mkdir /tools; echo pod >/tools/file
build() { BARE=env executor -c . --no-push --target wanted --ignore-path /tools --build-arg GIVEN=a,b --build-arg BARE \
    --build-arg UNSET --label a=b=c --reproducible --single-snapshot --compression-level 1 \"$@\"; }
build --oci-layout-path=/builds/layout --digest-file=/builds/first
build --skip-unused-stages --digest-file=/builds/second -v error 2>/builds/quiet
cmp /builds/first /builds/second; cat /tools/log /builds/quiet; ls /kaniko | grep build- || true";
    assert_eq!(job(cluster, &sandbox, steps, &[], script).succeeds().stdout, "ran\n");
    let image = Unpacked::new(&sandbox.path("layout"));
    assert_eq!((image.read("out"), image.layers().len()), ("a,b env [] pod\n".into(), 2));
    assert_eq!(image.config["config"]["Labels"]["a"], "b=c");
    assert_eq!(image.config["created"], "1970-01-01T00:00:00Z");
    assert!(!image.rootfs().join("tools").exists());
}

fn every_context_obeys_its_ignore_file(cluster: &Cluster) {
    // The user "token" with no password.
    let (sandbox, git) = (Sandbox::new(), GitServer::start_with(Some("Basic dG9rZW46")));
    let files = [("Dockerfile", "FROM scratch\nCOPY . /"), (".dockerignore", "*\n!file"), ("key", "hush")];
    let files = files.map(|(name, text)| (format!("sub/{name}"), text));
    let mut files = Vec::from_iter(files.iter().map(|(name, text)| (name.as_str(), *text)));
    files.push(("sub/file", "old"));
    let old = git.commit("app", &files);
    git.git("app", &["branch", "side"]);
    git.commit("app", &[("sub/file", "new")]);
    let tar = format!(
        "cp -r {}/sub .; ln -s /kaniko out; tar -czf ../context.tgz sub out",
        git.path("app").display()
    );
    sandbox.shell(&tar);
    let archive = fs::read(sandbox.path("context.tgz")).unwrap();
    let server = HttpServer::start(move |request| match request.path() {
        "/context" => HttpReply::new(200, archive.clone()),
        "/Dockerfile" => HttpReply::new(200, "FROM scratch\nCOPY . /\n"),
        _ => HttpReply::new(200, ""),
    });
    let repository = git.url("app").replace("http:", "git:");
    let contexts = [
        ("dir:///builds/context".to_owned(), "new"),
        ("tar:///builds/context.tgz".to_owned(), "new"),
        ("tar://stdin </builds/context.tgz".to_owned(), "new"),
        (
            format!(
                "{} -f {} --digest-file {}",
                server.url("/context"),
                server.url("/Dockerfile"),
                server.url("/put")
            ),
            "new",
        ),
        (repository.clone(), "new"),
        (format!("{repository}#refs/heads/main#{old}"), "old"),
        (format!("{repository} --git branch=side --git recurse-submodules=true"), "old"),
    ];
    let mut script = "cd /; export GIT_PULL_METHOD=http GIT_TOKEN=token\n".to_owned();
    for (number, (context, _)) in contexts.iter().enumerate() {
        script += &format!(
            "executor --no-push --context-sub-path sub --tar-path /builds/{number}.tar -c {context}\n"
        );
    }
    script += "executor --no-push -c tar:///builds/context.tgz --context-sub-path out";
    cluster.job(&sandbox, &[], &script).fails_with(&["has no directory \"out\""]);
    for (number, (context, text)) in contexts.iter().enumerate() {
        let image = Unpacked::new(&sandbox.path(&format!("{number}.tar")));
        assert_eq!(
            (image.read("file"), image.rootfs().read_dir().unwrap().count()),
            ((*text).into(), 1),
            "{context}"
        );
    }
    assert!(server.requests("/put")[0].body.starts_with(b"sha256:"));
}

fn logins_and_certificates_are_found(cluster: &Cluster) {
    let options = RegistryOptions { tls: true, login: Some(("user", "word")), ..RegistryOptions::default() };
    let (sandbox, private) = (Sandbox::new(), Registry::start_with(options));
    fs::copy(private.ca_certificate(), sandbox.path("ca.crt")).unwrap();
    let script = r#"push() { executor -c . -d $P/app "$@" 2>&1; }
gitlab() { CI_REGISTRY=$P CI_REGISTRY_USER=user CI_REGISTRY_PASSWORD=word push "$@"; }
gitlab --skip-tls-verify-pull --insecure | grep 'cannot push.*no trusted TLS'
push --skip-tls-verify | grep 'cannot push.*denied'
gitlab --registry-certificate $P=/builds/ca.crt
echo "{\"auths\":{\"$P\":{\"auth\":\"$(printf user:word | base64)\"}}}" >/kaniko/.docker/config.json
push --skip-tls-verify-registry $P
cp /builds/ca.crt /kaniko/ssl/certs/additional-ca-cert-bundle.crt
push"#;
    job(cluster, &sandbox, "RUN true", &[&format!("--env=P={}", private.address())], script).succeeds();
    assert_eq!(private.log().matches("\"PUT /v2/app/manifests/latest").count(), 3);
}

fn mirrors_and_immutable_tags(cluster: &Cluster) {
    let frozen = HttpServer::start(|request| match (request.method.as_str(), request.path()) {
        ("PUT", _) => {
            let message = "The tag cannot be overwritten because the repository is immutable.";
            HttpReply::new(400, format!(r#"{{"errors":[{{"code":"TAG_INVALID","message":"{message}"}}]}}"#))
        }
        ("POST", _) => HttpReply::new(202, "").header("Location", "/upload"),
        _ => HttpReply::new(200, ""),
    });
    let script = r#"printf 'FROM %s/base\n' $F >Dockerfile
export KANIKO_REGISTRY_MAP="$F=$R"
executor -c . -d $F/app --insecure-pull 2>&1 | grep 'error.*immutable'
executor -c . -d $F/app --insecure-registry $R --push-ignore-immutable-tag-errors 2>&1 | grep 'warning.*immutable'
printf 'FROM %s/absent\n' $F >Dockerfile
KANIKO_NO_PUSH=true executor -c . --insecure-pull --skip-default-registry-fallback"#;
    let variable = format!("--env=F={}", frozen.address());
    job(cluster, &Sandbox::new(), "", &[&variable], script).fails_with(&["absent", "not found"]);
    assert!(frozen.requests("/base/").is_empty() && frozen.requests("/absent/").is_empty());
}

fn the_cache_lasts_for_its_time(cluster: &Cluster) {
    let script = r#"run() { executor -c . "$@" 2>/builds/log || cat /builds/log; grep -c 'ra[n]ran$' /builds/log || true; }
run -d $R/cached --cache --no-push-cache
run -d $R/cached --cache=true
run -d $R/cached:other --cache=true
run -d $R/cached
run -d $R/cached --cache --cache-ttl=1ms
run --no-push --cache --cache-repo oci:/builds/cache
run --no-push --cache --cache-repo oci:/builds/cache"#;
    let counts = job(cluster, &Sandbox::new(), "RUN printf '%s%s\\n' ran ran | tee /file", &[], script)
        .succeeds()
        .stdout;
    assert_eq!(counts, "1\n1\n0\n1\n1\n1\n0\n");
    assert!(cluster.registry.log().contains("PUT /v2/cached/cache/manifests/overply-"));
}

fn a_failure_pushes_no_tag(cluster: &Cluster) {
    let (sandbox, push) = (Sandbox::new(), "executor -c . -d $R/failed --digest-file /builds/digest");
    let outcome =
        job(cluster, &sandbox, "RUN exit 42", &[], push).fails_with(&["exit code 42", "Dockerfile:2"]);
    assert_eq!(outcome.code, Some(42));
    let full = ["--tmpfs=/small:size=12m", "--env=KANIKO_DIR=/small"];
    job(cluster, &sandbox, "RUN yes | head -c 20000000 >/big", &full, push).fails_with(&["No space left"]);
    let no_room = "cat /dev/zero >/small/all || executor -c . -d $R/failed --digest-file /small/digest";
    job(cluster, &sandbox, "", &["--tmpfs=/small:size=4k"], no_room)
        .fails_with(&["/small/digest: No space left"]);
    let killed = format!("(until test -e /builds/started; do :; done; kill 1) & exec {push}");
    let outcome = job(cluster, &sandbox, "RUN touch /builds/started; sleep 100", &[], &killed);
    assert_eq!(outcome.fails_with(&["interrupted"]).code, Some(143));
    let early = "mkfifo /pipe; (exec 3>/pipe; until test -e /kaniko/build-*/context.tar; do :; done; kill 1; sleep 20) &
exec executor -c tar://stdin -d $R/failed </pipe";
    assert_eq!(job(cluster, &sandbox, "", &[], early).code, Some(143));
    assert!(!cluster.registry.log().contains("/v2/failed/manifests") && !sandbox.path("digest").exists());
}

fn a_pod_says_once_that_it_reuses_no_step(cluster: &Cluster) {
    let (steps, flags) = ("RUN touch /one\nRUN touch /two", ["--env=OVERPLY_REUSE_STEPS=1"]);
    let log = job(cluster, &Sandbox::new(), steps, &flags, "executor -c . --no-push 2>&1").succeeds().stdout;
    assert_eq!(log.matches("no step is reused").count(), 1, "{log}");
}

fn what_is_not_supported_is_named(cluster: &Cluster) {
    let cases = [
        ("", "--destination, or --no-push"),
        ("--no-push --cache", "needs --cache-repo"),
        ("--no-push --bucket b", "--bucket is not supported"),
        ("--no-push --materialize", "--materialize is not supported"),
        ("--no-push -c s3://bucket/context.tgz", "s3:// is not supported"),
        ("--no-push -c . -f absent", "no \"absent\""),
        ("--no-push --cache=maybe", "neither true nor false"),
        ("--no-push --cache-ttl 2w", "--cache-ttl"),
        ("--no-push --registry-map mirror", "REGISTRY=MIRROR"),
    ];
    let script: String =
        cases.iter().map(|(flags, _)| format!("executor {flags} 2>&1 || echo \"exit $?\"\n")).collect();
    let output =
        cluster.job(&Sandbox::new(), &[], &(script + "executor version; executor --help")).succeeds().stdout;
    let parts = Vec::from_iter(output.split("exit 1\n"));
    assert_eq!(parts.len(), cases.len() + 1, "{output}");
    cases.iter().zip(&parts).for_each(|((_, message), part)| assert!(part.contains(message), "{part}"));
    // The manual's table has every flag.
    let manual = include_str!("../../../../../docs/kaniko.md");
    let words = parts[cases.len()].split(|c: char| !(c.is_ascii_alphabetic() || c == '-'));
    let missing = Vec::from_iter(
        words.filter(|word| word.starts_with("--") && *word != "--NAME" && !manual.contains(word)),
    );
    assert!(missing.is_empty(), "{missing:?}");
}
