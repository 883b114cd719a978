//! `load` and `save`.

use std::fs::{self, File};

use overply_image::Layout;
use overply_testkit::{BaseImage, Need, Unpacked, require};

use super::fixture::{archive, count, foreign_image, image, listed, load, open_sandbox, tags};
use crate::sandbox::{Outcome, Sandbox};

#[test]
fn a_saved_image_unpacks_to_what_was_loaded() {
    if !require(&[Need::BaseImage, Need::Umoci]) {
        return;
    }
    let (sandbox, base) = (Sandbox::new(), BaseImage::busybox());
    let loaded = sandbox.run(&["load", "-i", base.archive().to_str().unwrap()]).succeeds();
    assert_eq!(loaded.stdout, "Loaded image: base:latest\n");
    sandbox.run(&["save", "-o", "out.tar", "base"]).succeeds();
    let saved = sandbox.context().join("out.tar");
    assert_eq!(Unpacked::new(&saved).listing(), Unpacked::new(&base.archive()).listing());
    assert!(sandbox.command().args(["save", "base"]).output().unwrap().stdout == fs::read(saved).unwrap());
}

#[test]
fn names_and_platforms_survive_a_compressed_pipe() {
    let (first, second) = (open_sandbox(), open_sandbox());
    let (native, foreign, other) = (image(&["a"]), foreign_image(&["b"]), image(&["c"]));
    load(&first, &["app:1", "app:one"], &[&native, &foreign]);
    load(&first, &["app:2"], &[&other]);
    first.run(&["save", "-o", "all.tar", "app", "app:1"]).succeeds();
    first.shell("gzip all.tar");
    let input = File::open(first.context().join("all.tar.gz")).unwrap();
    Outcome::of(second.command().arg("load").stdin(input)).succeeds();
    assert_eq!(tags(&second, &[]), ["app:1", "app:1", "app:2", "app:one", "app:one"]);
    assert!(second.run(&["images"]).stdout.contains("linux/s390x"));
    second.run(&["save", "--platform", "linux/s390x", "-o", "one.tar", "app:1"]).succeeds();
    let saved = Layout::open_archive(&second.context().join("one.tar"), &second.context()).unwrap();
    assert_eq!(saved.index().manifests[0].digest, foreign.digest());
    second.run(&["save", "--platform", "linux/riscv64", "app:1"]).fails_with(&["linux/s390x", "riscv64"]);
}

#[test]
fn bad_input_is_named_and_leaves_nothing() {
    let sandbox = open_sandbox();
    sandbox.run(&["load", "-i", "absent.tar"]).fails_with(&["absent.tar"]);
    sandbox.run(&["load"]).fails_with(&["standard input", "not a tar"]);
    let mut bytes = fs::read(archive(&sandbox, &["app"], &[&image(&["a"])])).unwrap();
    sandbox.write("short.tar", &bytes[..bytes.len() / 2]);
    sandbox.run(&["load", "-i", "short.tar"]).fails_with(&["short.tar", "ends inside"]);
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    sandbox.write("damaged.tar", bytes);
    sandbox.run(&["load", "-i", "damaged.tar"]).fails_with(&["does not match its digest"]);
    assert_eq!(listed(&sandbox, &[]).len(), 0);
    assert_eq!(["blobs/sha256", "data/snapshots", "tmp"].map(|name| count(&sandbox, name)), [0; 3]);
    sandbox.run(&["save", "-o", "out.tar", "absent"]).fails_with(&["no such image: absent"]);
    assert!(!sandbox.context().join("out.tar").exists());
}
