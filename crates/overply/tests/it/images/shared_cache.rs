//! `--cache-to` and `--cache-from`. Every build here starts with an empty store, as in a CI fleet.

use overply_image::{BlobLock, Descriptor, Digest, Layout, LayoutWriter, Manifest, MemoryBlobs, annotation};
use overply_testkit::{BaseImage, Need, Registry, Unpacked, require};
use serde_json::{Value, json};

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

    /// The values of `--cache-from` and `--cache-to` for the shared directory.
    fn flags(&self) -> (String, String) {
        ["src", "dest"].map(|key| format!("type=local,{key}={}", self.shared.path("cache").display())).into()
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
    let (from, to) = fleet.flags();
    let to = format!("{to},mode=max");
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
fn a_damaged_layer_is_a_miss_and_the_next_export_mends_it() {
    if !can_build() {
        return;
    }
    let fleet = Fleet::local();
    let (from, to) = fleet.flags();
    let damage = |which: &str| {
        let find = format!("gzip -dc $blob | grep -qa {which}");
        fleet.shared.shell(&format!(
            "for blob in ../cache/blobs/sha256/*; do if {find}; then printf xx 1<>$blob; fi; done"
        ));
    };
    let (first, _) = fleet.build("one", &["--cache-to", &to]);
    damage("last");
    // Only the output reads the layer, and a stream cannot start again.
    let (_, streamed) = fleet.build("one", &["--cache-from", &from, "-o", "type=oci,dest=-"]);
    assert_eq!(streamed.stdout.matches("imageLayoutVersion").count(), 1);
    assert_eq!(steps_run(&streamed.succeeds()), ["RUN"]);

    // A store that has the layer mends the cache without reading it.
    first.build(&STAGES.replace("$BASE", "base"), &["--cache-to", &to]).succeeds();
    assert_eq!(fleet.unpacked("one", &["--cache-from", &from]).1.len(), 0);

    // Only the export reads the layer, and then only a step.
    for (source, output, which) in [("one", "type=cacheonly", "last"), ("two", "type=image", "moved")] {
        damage(which);
        let (_, outcome) = fleet.build(source, &["--cache-from", &from, "--cache-to", &to, "-o", output]);
        assert!(outcome.succeeds().stderr.contains("building without it"));
        let (image, steps) = fleet.unpacked(source, &["--cache-from", &from]);
        assert_eq!((image.read("source").as_str(), steps.len()), (source, 0));
    }
}

#[test]
fn by_default_a_cache_spares_other_stages_and_holds_none_of_their_files() {
    if !can_build() {
        return;
    }
    const DOCKERFILE: &str = "FROM base AS tools
RUN head -c 16 /dev/urandom | md5sum >/tool
FROM tools AS library
RUN cp /tool /library
FROM tools AS program
COPY private /
RUN wc -c </private | tee /size >/again
FROM base
COPY --from=library /library /
COPY --from=program /size /
COPY public /
RUN --mount=from=program,target=/program cp /program/again /
";
    let fleet = Fleet::local();
    let (from, to) = fleet.flags();
    let build = |private: &str, public: &str, args: &[&str]| {
        let sandbox = open_sandbox();
        sandbox.write("private", private);
        sandbox.write("public", public);
        let common = ["--cache-from", &from, "--cache-to", &to, "--progress", "rawjson", "-o", "../out"];
        let outcome = sandbox.build(DOCKERFILE, &[&common, args].concat()).succeeds();
        (steps_run(&outcome).len(), sandbox.shell("cd ../out; cat size again public"))
    };
    assert_eq!(build("classified", "a", &[]), (8, "10\n10\na".into()));
    assert_eq!(build("classified", "a", &[]), (0, "10\n10\na".into()));
    // The last step needs the files of `program`, and so of `tools`. Nothing needs `library`.
    assert_eq!(build("classified", "b", &[]), (5, "10\n10\nb".into()));
    assert_eq!(build("classified", "b", &[]).0, 0);
    assert_eq!(build("classified too", "b", &[]), (6, "14\n14\nb".into()));
    assert_eq!(build("classified too", "b", &[]).0, 0);
    assert_eq!(build("classified too", "b", &["--no-cache-filter", "tools"]).0, 8);
    assert_eq!(
        fleet.shared.shell("gzip -dcf ../cache/blobs/sha256/* | grep -acE 'classified|private|tool' || true"),
        "0\n"
    );
    let all = format!("{to},mode=max");
    assert!(build("classified too", "b", &["--cache-to", &all]).0 >= 4, "every stage runs");
    fleet.shared.shell("gzip -dcf ../cache/blobs/sha256/* | grep -qa classified");
}

#[test]
fn builds_that_write_one_directory_keep_each_others_steps() {
    if !can_build() {
        return;
    }
    let fleet = Fleet::local();
    let (from, to) = fleet.flags();
    // Each has its own execution of the steps that they have in common.
    let dockerfile =
        |name: &str| format!("FROM base\nRUN head -c 9 /dev/urandom >/common\nRUN touch /{name}\n");
    let names = ["one", "two", "three"];
    std::thread::scope(|scope| {
        for name in names {
            let (dockerfile, to) = (dockerfile(name), &to);
            scope.spawn(move || open_sandbox().build(&dockerfile, &["--cache-to", to]).succeeds());
        }
    });
    for name in names {
        let args = ["--cache-from", &from, "--progress", "rawjson"];
        assert_eq!(steps_run(&open_sandbox().build(&dockerfile(name), &args).succeeds()).len(), 0);
    }
}

#[test]
fn a_directory_loses_the_blobs_that_nothing_names_unless_it_is_in_use() {
    if !can_build() {
        return;
    }
    let sandbox = open_sandbox();
    let export = |source: &str, args: &[&str]| {
        sandbox.write("source", source);
        let cache = ["--cache-from", "type=local,src=../cache", "--cache-to", "type=local,dest=../cache"];
        sandbox.build("FROM scratch\nCOPY source /\n", &[&cache, args].concat()).succeeds();
        sandbox.shell("ls ../cache/blobs/sha256").lines().count()
    };
    assert_eq!(export("one", &[]), 3, "a manifest, a configuration and a layer");
    assert_eq!(export("two", &[]), 3);
    let reader = BlobLock::share(&sandbox.path("cache")).unwrap();
    assert_eq!(export("three", &[]), 6);
    drop(reader);
    assert_eq!(export("image", &["-t", "app:kept", "-o", "type=oci,tar=false,dest=../cache"]), 5);
    sandbox.write("../cache/blobs/sha256/notes", "");
    assert_eq!(export("four", &[]), 3 + 3 + 1);
    sandbox.shell("umoci unpack --image ../cache:kept ../bundle; grep image ../bundle/rootfs/source");
}

#[test]
fn a_cache_with_the_first_releases_configuration_is_read() {
    if !can_build() {
        return;
    }
    let fleet = Fleet::local();
    let (from, to) = fleet.flags();
    fleet.build("one", &["--cache-to", &format!("{to},mode=max")]).1.succeeds();
    let path = fleet.shared.path("cache");
    let (layout, writer) = (Layout::open_directory(&path).unwrap(), LayoutWriter::create(&path).unwrap());
    let read = |blob: &Descriptor| std::fs::read(path.join("blobs/sha256").join(blob.digest.hex())).unwrap();
    let manifest = Manifest::parse(&read(&layout.index().manifests[0])).unwrap();
    let catalogue =
        serde_json::from_slice::<Value>(&read(&manifest.config)).unwrap()["overply.cache.v2"].take();
    let (mut blobs, bare) =
        (MemoryBlobs::default(), json!({"steps": catalogue["steps"], "images": catalogue["images"]}));
    let config = blobs.insert("application/vnd.overply.cache.v1+json", bare.to_string().into_bytes());
    let mut entry =
        blobs.insert(&manifest.media_type, Manifest::new(config.clone(), manifest.layers).to_bytes());
    entry.annotations.insert(annotation::REF_NAME.into(), "latest".into());
    [&config, &entry].into_iter().for_each(|blob| writer.add_blob(&blobs, blob).unwrap());
    writer.publish(vec![entry]).unwrap();
    assert_eq!(fleet.unpacked("one", &["--cache-from", &from]).1.len(), 0);
}
