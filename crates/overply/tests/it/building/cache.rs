//! What is served from the cache, what is not, and why.

use std::fs;

use overply_testkit::{HttpReply, HttpServer};

use crate::sandbox::{ENGINES, Sandbox, can_build};

const COPY_AND_RUN: &str = "FROM base\nARG FLAVOUR=plain\nCOPY src /src\nRUN cat /src/a > /seen\n";

#[test]
fn an_unchanged_build_runs_nothing_and_gives_the_same_image() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("src/a", "1");
    let first = sandbox.build_events(COPY_AND_RUN, &[]);
    assert_eq!(first.misses(), [""; 0]);
    sandbox.shell("touch -d 2001-01-01 src/a src; echo unused > other");
    let second = sandbox.build_events(COPY_AND_RUN, &[]);
    assert_eq!((second.ran().len(), second.image()), (0, first.image()));
    assert_eq!(sandbox.build_events(COPY_AND_RUN, &["--no-cache"]).ran().len(), 2);
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    for content in ["1", "2", "1", "3"] {
        sandbox
            .shell(&format!("mkdir -p src; printf {content} > src/a; touch -d 2001-01-01 src/a; sleep 0.05"));
        assert_eq!(sandbox.build_files(COPY_AND_RUN, &[]).read("seen"), content);
    }
}

#[test]
fn a_miss_names_the_file_and_its_field() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir src; echo 1 > src/a; chmod 644 src/a; ln -s a src/link");
    let dockerfile = "FROM scratch\nCOPY src /app\n";
    sandbox.build_events(dockerfile, &[]);
    for (edit, reason) in [
        ("echo 2 > src/a", "./src/a changed its content"),
        ("chmod 600 src/a", "./src/a changed its mode (0644 to 0600)"),
        ("echo b > src/b", "./src/b is new"),
        ("ln -sf b src/link", "/app/link changed its link target"),
        ("rm src/a", "/app/a is gone"),
        ("touch src/1 src/2 src/3 src/4", "./src/1 is new; ./src/2 is new; ./src/3 is new; and more"),
    ] {
        sandbox.shell(edit);
        assert_eq!(sandbox.build_events(dockerfile, &[]).misses(), [reason]);
    }
}

#[test]
fn a_miss_names_the_argument_instruction_or_base() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("src/a", "1");
    sandbox.build_events(COPY_AND_RUN, &[]);
    let reason = |dockerfile: &str, args: &[&str]| sandbox.build_events(dockerfile, args).misses().join("\n");
    assert_eq!(
        reason(COPY_AND_RUN, &["--build-arg", "FLAVOUR=mint"]),
        "an argument or variable changed: FLAVOUR has another value"
    );
    assert_eq!(
        reason(&COPY_AND_RUN.replace("seen", "read"), &[]),
        "the instruction changed; the last build had `RUN cat /src/a > /seen` here"
    );
    sandbox.build_events("FROM base\nRUN touch /newer\n", &["-t", "newer"]);
    sandbox.build_events(COPY_AND_RUN, &[]);
    let reason = reason(&COPY_AND_RUN.replace("base", "newer"), &[]);
    assert!(
        reason.starts_with("the base image changed from base (") && reason.contains(" to newer:latest ("),
        "{reason}"
    );
}

#[test]
fn proxy_arguments_reach_a_step_but_not_its_key() {
    if !can_build() {
        return;
    }
    let (sandbox, dockerfile) = (Sandbox::new(), "FROM base\nRUN echo $NO_PROXY\n");
    assert_eq!(sandbox.build_events(dockerfile, &["--build-arg", "NO_PROXY=a"]).printed(), ["a"]);
    assert!(sandbox.build_events(dockerfile, &["--build-arg", "NO_PROXY=b"]).ran().is_empty());
}

#[test]
fn a_copy_from_a_rebuilt_stage_is_cached_if_its_files_are_the_same() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    let dockerfile = "FROM base AS tools\nARG V\nRUN echo same > /out; echo $V > /other\n\
                      FROM base\nCOPY --from=tools /out /out\nRUN --mount=from=tools,source=/out,target=/in cp /in /copy\n";
    assert_eq!(sandbox.build_events(dockerfile, &[]).ran().len(), 3);
    assert_eq!(sandbox.build_events(dockerfile, &["--build-arg", "V=2"]).ran().len(), 1);
    assert_eq!(sandbox.build_events(dockerfile, &["--no-cache-filter", "TOOLS"]).ran().len(), 1);
    let changed = sandbox.build_events(&dockerfile.replace("same", "else"), &[]);
    assert_eq!((changed.ran().len(), changed.misses()[1]), (3, "/out changed its content"));
}

#[test]
fn an_edit_writes_only_what_changed_and_gives_what_a_cold_build_gives() {
    if !can_build() {
        return;
    }
    for engine in ENGINES {
        let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine).with_env("OVERPLY_POOL", "off");
        sandbox.shell(
            "mkdir -p src/keep src/gone src/turns; for n in $(seq 40); do echo $n > src/keep/$n; done
             head -c 4000000 /dev/urandom > src/large; echo x > src/gone/x; echo y > src/turns/y; echo 1 > src/a
             ln src/a src/twin",
        );
        let dockerfile = "FROM base\nCOPY --chown=5 src /src\nRUN find /src -type f -links +1 | sort > /linked; ls -R /src > /all\n";
        let used =
            || sandbox.shell("du -sk ../store/data").split('\t').next().unwrap().parse::<u64>().unwrap();
        sandbox.build_events(dockerfile, &[]);
        for edit in
            ["echo 2 >> src/a; rm -r src/gone", "rm -r src/turns; echo file > src/turns; ln src/a src/third"]
        {
            sandbox.shell(edit);
            let before = used();
            let rebuilt = sandbox.build_and_unpack(dockerfile, &[]).listing();
            assert!(used() - before < 1000, "{engine} wrote {} KiB", used() - before);
            let cold = Sandbox::new();
            fs::remove_dir(cold.context()).unwrap();
            std::os::unix::fs::symlink(sandbox.context(), cold.context()).unwrap();
            rebuilt.assert_same(&cold.build_and_unpack(dockerfile, &[]).listing());
        }
    }
}

#[test]
fn a_hard_link_that_is_no_longer_overwritten_is_whole_again() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir src; for n in $(seq 20); do echo $n > src/$n; done; sleep 0.05");
    let dockerfile =
        "FROM base\nRUN mkdir /s; touch /s/1; ln /s/1 /s/twin\nCOPY src /s\nRUN stat -c %h /s/1\n";
    assert_eq!(sandbox.build_events(dockerfile, &[]).printed(), ["1"]);
    sandbox.shell("rm src/1");
    assert_eq!(sandbox.build_events(dockerfile, &[]).printed(), ["2"]);
}

#[test]
fn an_archive_is_known_by_the_same_hash_whether_or_not_it_was_extracted() {
    if !can_build() {
        return;
    }
    let (sandbox, dockerfile) = (Sandbox::new(), "FROM scratch\nADD a.tar /\n");
    for (edit, steps) in
        [("echo 1 > f; tar -cf a.tar f", 1), ("touch a.tar", 0), ("echo 2 > f; tar -cf a.tar f", 1)]
    {
        sandbox.shell(edit);
        assert_eq!(sandbox.build_events(dockerfile, &[]).ran().len(), steps, "{edit}");
    }
}

#[test]
fn a_file_that_changes_after_its_copy_reaches_the_image_as_it_was_copied() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir src; for n in $(seq 20); do echo $n > src/$n; done; sleep 0.05");
    sandbox.build_events("FROM base\nCOPY src /src\n", &[]);
    sandbox.write("src/1", "edited");
    let file = sandbox.context().join("src/2");
    let server =
        HttpServer::start(move |_| HttpReply::new(200, fs::write(&file, "3\n").map(|()| "").unwrap()));
    let image =
        sandbox.build_and_unpack(&format!("FROM base\nCOPY src /src\nADD {} /x\n", server.url("/x")), &[]);
    assert_eq!(["src/1", "src/2"].map(|path| image.read(path)), ["edited", "2\n"]);
}

#[test]
fn the_least_recently_used_steps_are_evicted_first() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new().with_env("OVERPLY_CACHE_LIMIT", "2.5MB");
    sandbox.shell("for name in a b c; do head -c 1000000 /dev/urandom > $name; done");
    let ran = |name: &str| {
        let dockerfile = format!("FROM scratch\nCOPY {name} /\n");
        sandbox.build_events(&dockerfile, &["-o", "type=cacheonly"]).ran().len()
    };
    assert_eq!(["a", "b", "a", "c"].map(ran), [1, 1, 0, 1]);
    assert_eq!(["a", "c", "b"].map(ran), [0, 0, 1]);
}
