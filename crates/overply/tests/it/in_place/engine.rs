//! The engine, through `overply build`.

use std::fs;
use std::process::Command;

use overply_testkit::{BaseImage, Unpacked, install_program};

use super::fixture::{BUILD, Check, Cluster, TO_ARCHIVE, built};
use crate::sandbox::{Outcome, Sandbox};

pub const CHECKS: [Check; 10] = [
    ("layers", gives_the_layers_of_a_mounted_engine),
    ("cache", shares_a_cache_but_not_writes_through_links),
    ("mounts", mounts_show_and_leave_nothing),
    ("secrets", a_secret_cannot_be_moved_into_a_layer),
    ("processes", leftover_processes_are_ended),
    ("pod", the_pods_files_are_neither_exported_nor_lost),
    ("refusals", what_cannot_be_given_is_refused),
    ("kill", a_killed_build_loses_nothing),
    ("capabilities", devices_and_capabilities_survive_a_poorer_container),
    ("choice", auto_picks_what_works),
];

const SAME_TIMES: &str = "--build-arg=SOURCE_DATE_EPOCH=1500000000";

fn diff_ids(image: &Unpacked) -> serde_json::Value {
    image.config["rootfs"]["diff_ids"].clone()
}

fn gives_the_layers_of_a_mounted_engine(cluster: &Cluster) {
    let mut sandbox = Sandbox::new();
    sandbox.base = || BaseImage::with_programs(&["setfattr"]);
    sandbox.shell("mkdir big; seq 400000 >big/numbers; echo small >small");
    let dockerfile = include_str!("changes.Dockerfile");
    let expected = sandbox.build_and_unpack(dockerfile, &[SAME_TIMES]);
    cluster.build(&sandbox, dockerfile, &[], SAME_TIMES).succeeds();
    let found = built(&sandbox);
    assert_eq!(found.read("seen"), expected.read("seen"));
    found.listing().assert_same(&expected.listing());
    assert_eq!(diff_ids(&found), diff_ids(&expected));
}

fn shares_a_cache_but_not_writes_through_links(cluster: &Cluster) {
    let sandbox = Sandbox::new();
    let dockerfile = "FROM base\nRUN cat /proc/sys/kernel/random/uuid >/a && ln /a /b\nRUN echo more >>/a\n";
    let cache = "--cache-from type=local,src=/builds/cache --cache-to type=local,dest=/builds/cache";
    cluster
        .build(&sandbox, &format!("{dockerfile}RUN cp /proc/sys/kernel/random/uuid /c"), &[], cache)
        .succeeds();
    let first = built(&sandbox);
    assert_eq!(first.read("a"), first.read("b"));

    let from = format!("type=local,src={}", sandbox.path("cache").display());
    let mounted = sandbox.build_and_unpack(dockerfile, &["--cache-from", &from]);
    assert_eq!((mounted.read("a"), mounted.read("b") + "more\n"), (first.read("a"), first.read("a")));

    cluster
        .build(&sandbox, &format!("{dockerfile}RUN cp /proc/sys/kernel/random/uuid /c"), &[], cache)
        .succeeds();
    assert_eq!(built(&sandbox).read("c"), first.read("c"));
}

fn mounts_show_and_leave_nothing(cluster: &Cluster) {
    let dockerfile = r#"FROM base
RUN mkdir /covered && echo image >/covered/file
RUN --mount=type=cache,target=/covered,uid=1000 test ! -e /covered/file && echo one >/covered/entry && ln /covered/entry /linked
RUN --mount=type=cache,target=/covered,uid=1000 echo two >>/covered/entry && stat -c %u /covered >/seen
RUN --mount=type=cache,target=/c,id=/covered,uid=1000,ro cat /c/entry >>/seen
RUN --mount=target=/in/context,rw --mount=type=tmpfs,target=/in/context/t cat /in/context/file >>/seen && rm /in/context/file && touch /in/kept
RUN --mount=type=secret,id=key,uid=1000 --mount=type=ssh stat -c '%u %a %s' /run/secrets/key >>/seen && test -S "$SSH_AUTH_SOCK"
RUN grep extra /etc/hosts >>/seen && echo 10.0.0.1 scribbled >>/etc/hosts
RUN <<END
#!/bin/sh
! grep scribbled /etc/hosts
END
"#;
    // The second store is on a volume, so caches cannot be renamed into place.
    for store in ["/kaniko/store", "/builds/store"] {
        let sandbox = Sandbox::new();
        sandbox.write("file", "context\n");
        fs::write(sandbox.path("key"), "hush-hush").unwrap();
        let _agent = std::os::unix::net::UnixListener::bind(sandbox.path("agent")).unwrap();
        let options = "--secret id=key,src=/builds/key --ssh default=/builds/agent --add-host extra:10.1.1.1";
        cluster.build(&sandbox, dockerfile, &[], &format!("{options} --store {store}")).succeeds();
        let image = built(&sandbox);
        assert_eq!(image.read("seen"), "1000\none\ntwo\ncontext\n1000 400 9\n10.1.1.1\textra\n");
        assert_eq!((image.read("covered/file"), image.read("linked")), ("image\n".into(), "one\n".into()));
        let added = ["covered/file", "in/kept", "linked", "seen"];
        let rest = image.listing().without(&added);
        assert_eq!(
            rest.nodes.len(),
            overply_testkit::Listing::of(&BaseImage::busybox().rootfs()).nodes.len() + 2
        );
        sandbox.shell("test -e file && ! grep -rq hush-hush ../store");
    }
}

fn a_secret_cannot_be_moved_into_a_layer(cluster: &Cluster) {
    let sandbox = Sandbox::new();
    for command in ["mv", "ln"] {
        let dockerfile =
            format!("FROM base\nRUN --mount=type=secret,id=PATH {command} /run/secrets/PATH /kept");
        cluster
            .build(&sandbox, &dockerfile, &[], "--secret id=PATH")
            .fails_with(&["/run/secrets/PATH", "only mounted"]);
    }
}

fn leftover_processes_are_ended(cluster: &Cluster) {
    let dockerfile = "FROM base
RUN setsid sh -c '(while :; do echo more >>/log; done) &' && until test -s /log; do :; done
RUN cp /log /copy && ! ps | grep 'echo mor[e]'\n";
    let sandbox = Sandbox::new();
    cluster.build(&sandbox, dockerfile, &[], "").succeeds();
    let image = built(&sandbox);
    assert_eq!(image.read("log"), image.read("copy"));
}

fn the_pods_files_are_neither_exported_nor_lost(cluster: &Cluster) {
    let (sandbox, token) = (Sandbox::new(), "/var/run/secrets/kubernetes.io/serviceaccount");
    sandbox.shell(
        "mkdir ../token ../volume ../workspace; echo token >../token/token; echo volume >../volume/file",
    );
    let dockerfile = "FROM base
RUN mkdir /run && ln -s /run /var/run && cat /data/volume/file >/seen && test ! -e /own && test ! -e /root/own
WORKDIR /workspace
COPY file .
RUN echo image >/own && echo image >built && echo pid >/var/run/pid && rm -r /root /home && touch /data/volume/new\n";
    fs::write(sandbox.path("Dockerfile"), dockerfile).unwrap();
    let volumes =
        [("token", token), ("volume", "/data/volume"), ("workspace", "/workspace"), ("volume", "/mirror:ro")]
            .map(|(name, target)| format!("--volume={}:{target}", sandbox.path(name).display()));
    let script = format!(
        "mkdir /root; echo pod | tee /own /root/own /workspace/file; {BUILD} {TO_ARCHIVE} /workspace
         cat /own /root/own {token}/token /data/volume/file; ls /workspace/"
    );
    let outcome = cluster.job(&sandbox, &volumes.each_ref().map(String::as_str), &script).succeeds();
    assert_eq!(outcome.stdout, "pod\npod\npod\ntoken\nvolume\nfile\n");
    let wrote_to = |path| outcome.stderr.contains(&format!("wrote to {path}"));
    assert!(wrote_to("/data/volume") && !wrote_to("/mirror"), "{}", outcome.stderr);
    let image = built(&sandbox);
    let base = overply_testkit::Listing::of(&BaseImage::busybox().rootfs()).without(&["root", "home"]);
    image.listing().without(&["run/pid", "var/run", "own", "seen", "workspace", "run"]).assert_same(&base);
    assert_eq!(
        ["seen", "own", "workspace/built", "run/pid"].map(|path| image.read(path)),
        ["volume\n", "image\n", "image\n", "pid\n"]
    );

    let writes = "FROM base\nRUN mkdir -p /data/volume && echo image >/data/volume/written";
    let cache = "--cache-from type=local,src=/builds/cache";
    cluster.build(&sandbox, writes, &[&volumes[1]], "--cache-to type=local,dest=/builds/cache").succeeds();
    cluster.build(&sandbox, writes, &[], cache).succeeds();
    assert_eq!(built(&sandbox).read("data/volume/written"), "image\n");

    cluster
        .build(&sandbox, "FROM base\nRUN mkdir -p /data && chown 1000 /data", &[&volumes[1]], "")
        .succeeds();
    let directory = built(&sandbox).rootfs().join("data").metadata().unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::uid(&directory), 1000);

    let secret = format!("--volume={}:/srv/conf/key", sandbox.path("token/token").display());
    let covered = "FROM base\nCOPY Dockerfile /srv/conf/key\nRUN grep FROM /srv/conf/key";
    sandbox.write("Dockerfile", covered);
    cluster.build(&sandbox, covered, &[&secret], "").succeeds();

    let moves = "FROM base\nRUN mv /data /taken";
    cluster.build(&sandbox, moves, &[&volumes[1]], "").fails_with(&["needs /data for itself"]);
    sandbox.shell("test -s ../volume/file");
}

fn what_cannot_be_given_is_refused(cluster: &Cluster) {
    let sandbox = Sandbox::new();
    sandbox.write("file", "context");
    for (steps, message) in [
        ("RUN --network=none true", "--network=none"),
        ("COPY file /builds/\nRUN true", "needs /builds for itself"),
        ("RUN exit 42", "exit code 42"),
        ("RUN kill -9 $PPID; sleep 100", "was killed"),
    ] {
        fs::write(sandbox.path("Dockerfile"), format!("FROM base\n{steps}")).unwrap();
        let script = format!(
            "{BUILD} . || {{ test -e /busybox && ! ps | grep 'slee[p] 100$' && echo whole; exit 1; }}"
        );
        assert_eq!(cluster.job(&sandbox, &[], &script).fails_with(&[message]).stdout, "whole\n");
    }
    let limited = "FROM base\nRUN test $(ulimit -n) = 99";
    cluster.build(&sandbox, limited, &[], "--ulimit nofile=99").succeeds();
    cluster.build(&sandbox, limited, &[], "--shm-size 1g").fails_with(&["cannot give --shm-size"]);
    // One sign of a host is enough. The guard is never tried on the real one.
    let as_host =
        cluster.job(&sandbox, &[], "mkdir -p /run/systemd/system; overply build --engine in-place .");
    as_host.fails_with(&["not a throwaway container"]);
    cluster
        .job(&sandbox, &["--cap-drop=SETUID"], "overply build --engine in-place .")
        .fails_with(&["SETUID"]);
}

fn a_killed_build_loses_nothing(cluster: &Cluster) {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("Dockerfile"), "FROM base\nRUN touch /left /builds/started && sleep 100").unwrap();
    sandbox.write("Dockerfile", "FROM scratch\nCOPY Dockerfile /");
    let interrupted = |signal| {
        format!(
            "{BUILD} . & until test -e /builds/started; do :; done; kill -{signal} $!; wait $! || echo $?; rm /builds/started"
        )
    };
    let check = "test ! -e /left; cat /own";
    let script = format!("echo pod >/own; {}; {check}", interrupted("TERM"));
    assert_eq!(cluster.job(&sandbox, &[], &script).succeeds().stdout, "143\npod\n");
    // The next build puts the files back. Until then, a dynamic binary must be given its loader.
    let loader = "$(ls /kaniko/lib/ld-linux*) --library-path /kaniko/lib";
    let script =
        format!("echo pod >/own; {}; {loader} /kaniko/overply build .; {check}", interrupted("KILL"));
    assert_eq!(cluster.job(&sandbox, &[], &script).succeeds().stdout, "137\npod\n");
}

fn devices_and_capabilities_survive_a_poorer_container(cluster: &Cluster) {
    let mut sandbox = Sandbox::new();
    sandbox.base = || BaseImage::with_programs(&["setcap"]);
    let first =
        "FROM base\nRUN mkdir /d && mknod /d/null c 1 3 && echo >/d/tool && setcap cap_net_raw+ep /d/tool\n";
    let (dockerfile, cache) = (format!("{first}RUN touch /d/tool /d/new"), sandbox.path("cache"));
    sandbox.build(first, &["--cache-to", &format!("type=local,dest={}", cache.display())]).succeeds();
    let flags = ["--cap-drop=MKNOD", "--cap-drop=SETFCAP", "--cap-drop=SYS_CHROOT"];
    cluster.build(&sandbox, &dockerfile, &flags, "--cache-from type=local,src=/builds/cache").succeeds();
    built(&sandbox).listing().assert_same(&sandbox.build_and_unpack(&dockerfile, &[]).listing());
}

fn auto_picks_what_works(cluster: &Cluster) {
    let sandbox = Sandbox::new();
    let engine = |flags: &[&str]| {
        let report = cluster.job(&sandbox, flags, "overply doctor --json").succeeds().json();
        (report["engine"]["name"].as_str().unwrap().to_owned(), report["engine"]["why"].to_string())
    };
    let (name, why) = engine(&[]);
    assert!(
        name == "in-place" && why.contains("not overlay") && why.contains("CAP_SYS_ADMIN"),
        "{name} {why}"
    );
    let unconfined =
        ["seccomp", "apparmor", "systempaths"].map(|what| format!("--security-opt={what}=unconfined"));
    let mut flags = Vec::from(unconfined.each_ref().map(String::as_str));
    flags.push("--env=OVERPLY_STORE=/builds/store");
    // A pod has no seccomp profile, but parts of its /proc are masked.
    assert_eq!(engine(&[flags[0], flags[1], flags[3]]).0, "in-place");
    assert_eq!(engine(&flags).0, "classic");
    cluster.build(&sandbox, "FROM base\nUSER app\nRUN hostname >/tmp/name", &flags, "").succeeds();
    assert_eq!(built(&sandbox).read("tmp/name"), "buildkitsandbox\n");

    // In another image, the engine must be asked for. The shell's directory and tools outlast it.
    sandbox.shell(&format!(
        "cp -a {} root; mkdir root/job; echo pod >root/job/file",
        BaseImage::busybox().rootfs().display()
    ));
    install_program(&sandbox.context().join("root"), env!("CARGO_BIN_EXE_overply"));
    sandbox.shell("tar -cf root.tar -C root .");
    cluster.docker.run(&["import", sandbox.context().join("root.tar").to_str().unwrap(), "foreign"]);
    fs::write(
        sandbox.path("Dockerfile"),
        "FROM base\nRUN test ! -e /bin/overply\nCOPY file /job/\nRUN cp /job/file /copy",
    )
    .unwrap();
    let foreign = |script: &str| {
        let mut run: Command = cluster.container(&sandbox, &["-w", "/job", "foreign", "sh", "-ec", script]);
        Outcome::of(&mut run)
    };
    foreign(&format!("{BUILD} .")).fails_with(&["--engine in-place"]);
    assert_eq!(
        foreign(&format!("{BUILD} {TO_ARCHIVE} --engine in-place .; cat file")).succeeds().stdout,
        "pod\n"
    );
    assert_eq!(built(&sandbox).read("copy"), "pod\n");
}
