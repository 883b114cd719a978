//! Holes and hard links, which make files look larger than they are.

use std::os::unix::fs::MetadataExt;

use crate::sandbox::{ENGINES, Sandbox, can_build};

const LASTLOG: &str = "FROM base\nRUN echo end | dd of=/lastlog bs=292 seek=1000660000\n";

#[test]
fn sizes_count_a_hard_link_once_and_holes_as_nothing() {
    let make = "mkdir made; cd made; head -c 1000000 /dev/urandom > 0; for n in $(seq 99); do ln 0 $n; done; \
                echo start > sparse; truncate -s 100M sparse";
    for engine in ENGINES.iter().filter(|_| can_build()) {
        let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine);
        sandbox.shell(make);
        let dockerfile = format!("FROM base\nCOPY made /copied\nRUN {make}\n");
        let built = sandbox.build(&dockerfile, &["--progress=rawjson", "-o", "type=cacheonly"]).succeeds();
        let events =
            built.stderr.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        let added = events.filter_map(|event| event["costs"]["added"]["bytes"].as_u64());
        assert_eq!(
            Vec::from_iter(added.map(|bytes| bytes / 1_000_000).filter(|&size| size > 0)),
            [1, 1],
            "{engine}"
        );
        let cache = sandbox.run(&["df", "--json"]).succeeds().json()["cache"]["bytes"].as_u64().unwrap();
        assert!((2_000_000..10_000_000).contains(&cache), "{engine}: {cache}");
        // Docker sends a context's holes as zeros, so they count there.
        assert_eq!(
            sandbox.run(&["context", "--json", "."]).succeeds().json()["bytes"],
            1_000_000 + (100 << 20)
        );
    }
}

#[test]
fn what_is_moved_or_deleted_counts_a_hard_link_once_and_holes_as_nothing() {
    let dockerfile = "FROM base
RUN mkdir a; cd a; head -c 1000000 /dev/urandom > 0; for n in $(seq 9); do ln 0 $n; done; truncate -s 100M sparse
RUN mv a b
RUN rm -r b";
    for engine in ["overlay", "fuse"].into_iter().filter(|_| can_build()) {
        let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine);
        let built = sandbox.build(dockerfile, &["--progress=rawjson", "-o", "type=cacheonly"]).succeeds();
        let events: Vec<serde_json::Value> =
            built.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for cause in ["moved", "deleted"] {
            let bytes: u64 = events.iter().filter_map(|event| event["costs"][cause]["bytes"].as_u64()).sum();
            assert_eq!(bytes / 1_000_000, 1, "{cause} on {engine}");
        }
    }
}

/// Reading the holes would take minutes at each step.
#[test]
fn a_huge_hole_is_not_read_to_copy_compare_or_fold_its_file() {
    let dockerfile = format!(
        "{LASTLOG}RUN : >> /lastlog
RUN echo start | dd of=/lastlog conv=notrunc
FROM base
COPY --from=0 /lastlog /from-stage
COPY sparse /from-context
RUN chown 5 /from-* && for file in /from-*; do head -c 6 $file; dd if=$file bs=292 skip=1000660000; done > /ends
RUN rm /from-*"
    );
    for engine in ENGINES.iter().filter(|_| can_build()) {
        let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine);
        sandbox.shell("echo begin > sparse; echo last | dd of=sparse bs=292 seek=1000660000");
        sandbox.build(&dockerfile, &["--build-arg", "SOURCE_DATE_EPOCH=1", "-t", "app"]).succeeds();
        let ends = sandbox.run(&["run", "--rm", "app", "cat", "/ends"]).succeeds().stdout;
        assert_eq!(ends, "begin\nlast\nstart\nend\n", "{engine}");
    }
}

#[test]
fn a_huge_hole_is_refused_in_a_tar_and_stays_a_hole_in_a_directory() {
    for engine in ENGINES.iter().filter(|_| can_build()) {
        let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine);
        for output in ["type=image", "type=tar,dest=../files.tar"] {
            sandbox
                .build(LASTLOG, &["-o", output])
                .fails_with(&["/lastlog has 292 GB of holes", "--no-log-init"]);
        }
        sandbox.build(LASTLOG, &["-o", "type=local,dest=out"]).succeeds();
        let exported = sandbox.context().join("out/lastlog").metadata().unwrap();
        assert_eq!((exported.len(), exported.blocks() < 1000), (292 * 1_000_660_000 + 4, true), "{engine}");
        assert_eq!(sandbox.shell("tail -c 4 out/lastlog"), "end\n");
    }
}

#[test]
fn a_file_whose_holes_slow_the_export_is_named() {
    if can_build() {
        let built = Sandbox::new()
            .build("FROM base\nRUN truncate -s 1200M /disk\n", &["-o", "type=tar,dest=/dev/full"]);
        built.fails_with(&["/disk has 1.26 GB of holes", "No space left"]);
    }
}
