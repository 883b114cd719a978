//! `overply check` on stores that were damaged on purpose.

use overply_testkit::BaseImage;
use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox, can_build};

const DOCKERFILE: &str = "FROM base\nCOPY copied /\nRUN echo made > /made";

/// With the image `base`, and the image `built` and its cache. Snapshots are plain directories.
fn with_store(test: impl FnOnce(&Sandbox)) {
    if can_build() {
        let sandbox = Sandbox::new().with_env("OVERPLY_POOL", "off");
        sandbox.write("copied", "copied\n");
        sandbox.run(&["load", "-i", BaseImage::busybox().archive().to_str().unwrap()]).succeeds();
        sandbox.build(DOCKERFILE, &["-t", "built"]).succeeds();
        assert_eq!(kinds(&sandbox.run(&["check", "--json"]).succeeds(), "problems"), "");
        test(&sandbox);
    }
}

fn kinds(outcome: &Outcome, field: &str) -> String {
    let kind = |problem: &Value| problem["kind"].as_str().unwrap().to_owned();
    outcome.json()[field].as_array().unwrap().iter().map(kind).collect::<Vec<_>>().join(" ")
}

#[test]
fn damaged_cache_is_dropped_and_made_again() {
    let damages = [
        "echo COPIED > $(ls */fs/copied)",
        "rm */fs/made",
        "truncate -s 30 $(dirname */fs/made)/../index",
        "rm -r $(dirname $(dirname */fs/copied))",
    ];
    with_store(|sandbox| {
        sandbox.run(&["rmi", "built"]).succeeds();
        for damage in damages {
            sandbox.shell(&format!("cd ../store/data/snapshots; {damage}"));
            let found = sandbox.run(&["check"]).fails_with(&["--repair"]);
            assert!(found.stdout.contains("damaged: snapshot"), "{damage}: {}", found.stdout);
            let repair = sandbox.run(&["check", "--repair", "--json"]).succeeds();
            assert!(kinds(&repair, "repaired").contains("snapshot"), "{damage}");
            let image = sandbox.build_and_unpack(DOCKERFILE, &[]);
            assert_eq!([image.read("copied"), image.read("made")], ["copied\n", "made\n"], "{damage}");
        }
    });
}

#[test]
fn an_image_is_unpacked_again_from_its_blobs() {
    with_store(|sandbox| {
        sandbox.run(&["rmi", "built"]).succeeds();
        sandbox.run(&["run", "--rm", BaseImage::NAME, "true"]).succeeds();
        sandbox.shell("rm ../store/data/snapshots/*/fs/bin/busybox");
        sandbox.run(&["check"]).fails_with(&["--repair"]);
        sandbox.run(&["check", "--repair"]).succeeds();
        sandbox.run(&["run", "--rm", BaseImage::NAME, "true"]).succeeds();
    });
}

#[test]
fn a_damaged_image_is_named_and_never_dropped() {
    with_store(|sandbox| {
        sandbox.shell("echo MADE > $(ls ../store/data/snapshots/*/fs/made)");
        let repair = sandbox.run(&["check", "--repair", "--json"]).fails_with(&["remove the damaged images"]);
        assert_eq!(kinds(&repair, "problems"), "image");
        sandbox.run(&["rmi", "built"]).succeeds();
        assert_eq!(sandbox.build_and_unpack(DOCKERFILE, &[]).read("made"), "made\n");

        sandbox.shell(
            "cd ../store/blobs/sha256; for blob in $(find . -size +100k); do echo more >> $blob; done",
        );
        let repair = sandbox.run(&["check", "--repair", "--json"]).fails_with(&["remove the damaged images"]);
        assert_eq!(kinds(&repair, "problems"), "blob image");
        sandbox.run(&["rmi", BaseImage::NAME]).succeeds();
        sandbox.run(&["check", "--repair"]).succeeds();
        assert_eq!(sandbox.build_and_unpack(DOCKERFILE, &[]).read("made"), "made\n");
    });
}

#[test]
fn a_damaged_database_is_reported() {
    with_store(|sandbox| {
        sandbox.shell("yes | head -c 8192 | dd of=../store/overply.db bs=4096 seek=3 conv=notrunc");
        sandbox.run(&["check", "--repair"]).fails_with(&["database"]);
    });
}
