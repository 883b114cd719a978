//! `--cache-to` and `--cache-from`. Every build here starts with an empty store, as in a CI fleet.

use overply_image::Digest;
use overply_testkit::{BaseImage, Need, Registry, Unpacked, require};

use super::fixture::open_sandbox;
use crate::sandbox::{Outcome, Sandbox, can_build};

/// Each RUN leaves a random mark, so equal marks prove that it did not run again.
const STAGES: &str = r#"
FROM $BASE AS tools
RUN head -c 16 /dev/urandom | md5sum >/tool && mkdir /junk && echo junk >/junk/file
FROM $BASE
RUN mkdir -p /a/b && head -c 16 /dev/urandom | md5sum >/a/b/first && ln /a/b/first /a/link
RUN mv /a /moved && chown -R 7:8 /moved && rm /bin/yes
COPY --from=tools /tool /
COPY source /
RUN cat /source /tool /moved/link >/last && head -c 16 /dev/urandom | md5sum >>/last
"#;

struct Fleet {
    registry: Option<Registry>,
    /// Holds the directories that the builds share.
    shared: Sandbox,
}

impl Fleet {
    fn local() -> Self {
        Self { registry: None, shared: open_sandbox() }
    }

    fn with_registry() -> Self {
        let fleet = Self { registry: Some(Registry::start()), ..Self::local() };
        fleet.shared.run(&["load", "-i", BaseImage::busybox().archive().to_str().unwrap()]).succeeds();
        fleet.shared.run(&["tag", "base", &fleet.name("base")]).succeeds();
        fleet.shared.run(&["push", &fleet.name("base")]).succeeds();
        fleet
    }

    fn name(&self, rest: &str) -> String {
        self.registry.as_ref().map_or(rest.into(), |registry| format!("{}/{rest}", registry.address()))
    }

    fn directory(&self) -> String {
        self.shared.path("cache").display().to_string()
    }

    fn build(&self, source: &str, args: &[&str]) -> (Sandbox, Outcome) {
        let sandbox = open_sandbox();
        sandbox.write("source", source);
        let dockerfile = STAGES.replace("$BASE", &self.name("base"));
        let outcome = sandbox.build(&dockerfile, &[args, &["--progress", "rawjson"]].concat());
        (sandbox, outcome)
    }

    /// The image's files, and the steps that ran.
    fn unpacked(&self, source: &str, args: &[&str]) -> (Unpacked, Vec<String>) {
        let (sandbox, outcome) = self.build(source, &[args, &["-o", "type=oci,dest=../image.tar"]].concat());
        let steps = steps_run(&outcome.succeeds());
        (Unpacked::new(&sandbox.path("image.tar")), steps)
    }

    /// The blobs that were fetched during `action`.
    fn fetched_by(&self, action: impl FnOnce()) -> Vec<Digest> {
        let log = || self.registry.as_ref().unwrap().log();
        let start = log().len();
        action();
        let digest =
            |line: &str| line.split_once("\"GET /v2/")?.1.split_once("/blobs/")?.1.get(..71)?.parse().ok();
        log()[start..].lines().filter_map(digest).collect()
    }
}

/// The instruction of each step that was not cached, in order.
fn steps_run(outcome: &Outcome) -> Vec<String> {
    let events =
        outcome.stderr.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let ran = events.filter(|event| event["event"] == "step_finished" && event["cached"] == false);
    let words = ran.filter_map(|event| Some(event["text"].as_str()?.split(' ').next()?.to_owned()));
    words.filter(|word| ["RUN", "COPY"].contains(&word.as_str())).collect()
}

#[test]
fn a_registry_cache_spares_every_step_and_every_layer() {
    if !(can_build() && require(&[Need::Registry])) {
        return;
    }
    let fleet = Fleet::with_registry();
    let from = format!("type=registry,ref={}", fleet.name("cache"));
    let to = format!("{from},mode=max");
    let push = |target: &str| {
        let args = ["--cache-from", &from, "--cache-to", &to, "--push", "-t", target, "--iidfile", "../id"];
        let (sandbox, outcome) = fleet.build("one", &args);
        (steps_run(&outcome.succeeds()).len(), sandbox.shell("cat ../id"))
    };
    let (steps, id) = push(&fleet.name("app"));
    assert_eq!(steps, 6);
    let fetched = fleet.fetched_by(|| assert_eq!(push(&fleet.name("other")), (0, id)));
    assert_eq!(fetched.len(), 2, "the cache's catalogue and the base's configuration");

    let (cached, steps) = fleet.unpacked("one", &["--cache-from", &from]);
    assert_eq!(steps.len(), 0);
    let fetched = fleet.fetched_by(|| {
        let (edited, steps) = fleet.unpacked("two", &["--cache-from", &from]);
        assert_eq!(steps, ["COPY", "RUN"]);
        assert!(edited.read("last").starts_with(&format!(
            "two{}{}",
            cached.read("tool"),
            cached.read("moved/link")
        )));
        assert!(!edited.rootfs().join("bin/yes").is_symlink() && !edited.rootfs().join("a").exists());
    });
    assert_eq!(fetched.len(), 2 + 1 + 3, "also the base's layer and three steps', but not that of `tools`");
}

#[test]
fn a_local_cache_gives_the_same_files_and_can_be_written_again() {
    if !can_build() {
        return;
    }
    let fleet = Fleet::local();
    let from = format!("type=local,src={}", fleet.directory());
    let to = format!("type=local,dest={},mode=max", fleet.directory());
    let both = ["--cache-from", &from, "--cache-to", &to];
    let (first, steps) = fleet.unpacked("one", &both);
    assert_eq!(steps.len(), 6);
    let (second, steps) = fleet.unpacked("one", &both);
    assert_eq!((second.listing(), steps.len()), (first.listing(), 0));
    let (edited, steps) = fleet.unpacked("two", &both);
    assert_eq!(steps, ["COPY", "RUN"]);
    let (sandbox, outcome) = fleet.build("two", &["--cache-from", &from, "-t", "app"]);
    assert_eq!(steps_run(&outcome.succeeds()).len(), 0);
    assert_eq!(sandbox.run(&["run", "--rm", "app", "cat", "/last"]).succeeds().stdout, edited.read("last"));
    assert_eq!(fleet.unpacked("two", &["--cache-from", &from, "--no-cache"]).1.len(), 6);
}

#[test]
fn a_cache_that_cannot_be_read_is_a_warning_and_one_that_cannot_be_written_an_error() {
    if !(can_build() && require(&[Need::Registry])) {
        return;
    }
    let (fleet, sandbox) = (Fleet::with_registry(), open_sandbox());
    let build = |args: &[&str]| sandbox.build("FROM scratch\nWORKDIR /a\n", args);
    let (missing, foreign) = (fleet.name("missing"), fleet.name("base"));
    let warnings = build(&["--cache-from", &missing, "--cache-from", &foreign]).succeeds().stderr;
    assert!(warnings.contains("not found") && warnings.contains("not a cache"), "{warnings}");
    sandbox.write("file", "");
    build(&["--cache-to", "type=local,dest=file/cache"]).fails_with(&["file/cache"]);
    build(&["--cache-to", "type=local,dest=file/cache,ignore-error=true"]).succeeds();
    build(&["--cache-to", "type=s3"]).fails_with(&["s3"]);
}

#[test]
fn a_damaged_cached_layer_is_a_warning_and_its_steps_run_again() {
    if !can_build() {
        return;
    }
    let fleet = Fleet::local();
    let from = format!("type=local,src={}", fleet.directory());
    let to = format!("type=local,dest={}", fleet.directory());
    fleet.build("one", &["--cache-to", &to]).1.succeeds();
    fleet
        .shared
        .shell("for blob in ../cache/blobs/sha256/*; do if gzip -t $blob; then printf xx 1<>$blob; fi; done");
    // An edit makes a step read the layers. Without one, only the output does.
    for source in ["two", "one"] {
        let (sandbox, outcome) = fleet.build(source, &["--cache-from", &from, "-t", "app"]);
        assert!(outcome.succeeds().stderr.contains("building without --cache-from"));
        assert_eq!(sandbox.run(&["run", "--rm", "app", "cat", "/source"]).succeeds().stdout, source);
    }
    fleet.build("two", &["--cache-from", &from, "-o", "-"]).1.fails_with(&["of the cache", "delete it"]);
}

#[test]
fn the_smaller_mode_leaves_out_earlier_stages() {
    if !can_build() {
        return;
    }
    let fleet = Fleet::local();
    let to = format!("type=local,dest={},mode=min,compression=zstd", fleet.directory());
    fleet.build("one", &["--cache-to", &to]).1.succeeds();
    let (_, outcome) =
        fleet.build("one", &["--cache-from", &format!("type=local,src={}", fleet.directory())]);
    // `tools` runs again and gives another mark, so the steps from its COPY on do too.
    assert_eq!(steps_run(&outcome.succeeds()), ["RUN", "COPY", "COPY", "RUN"]);
}
