//! Layers and contexts past the stated limits, under caps on memory and processor time.

use super::hostile_tar::{Tar, image_of};
use super::watched::after_script;
use crate::sandbox::{Outcome, Sandbox, can_build};

fn capped_build(sandbox: &Sandbox, dockerfile: &str, args: &[&str]) -> Outcome {
    let mut command = sandbox.build_command(dockerfile);
    // Each worker's stack counts as data.
    command.args(args).arg(".").env("RAYON_NUM_THREADS", "2");
    Outcome::of(&mut after_script("ulimit -d 500000; ulimit -t 30", &command))
}

fn assert_refused(tar: Tar, message: &str) {
    if can_build() {
        let sandbox = Sandbox::new().with_env("OVERPLY_POOL", "off");
        sandbox.write("hostile.tar", tar.bytes());
        capped_build(&sandbox, "FROM scratch\nADD hostile.tar /", &[]).fails_with(&[message]);
        capped_build(&sandbox, "FROM hostile\nWORKDIR /w", &[&image_of(&sandbox, &[tar])])
            .fails_with(&[message]);
    }
}

#[test]
fn a_path_that_is_too_deep_is_refused() {
    assert_refused(Tar::default().file(&"d/".repeat(1025), ""), "1024 levels");
    let half = "d/".repeat(600);
    assert_refused(
        Tar::default().symlink("link", &half).file(&format!("link/{half}file"), ""),
        "1024 levels",
    );
}

#[test]
fn a_file_that_is_too_large_is_refused() {
    assert_refused(Tar::default().entry(b'0', &[("path", "large"), ("size", "1099511627777")], ""), "limit");
}

#[test]
fn a_few_paths_that_imply_millions_of_directories_are_refused() {
    let deep = "d/".repeat(1000);
    let tar = (0..3000).fold(Tar::default(), |tar, number| tar.file(&format!("{number}/{deep}file"), ""));
    assert_refused(tar, "bytes of names");
}

#[test]
fn the_deepest_tree_builds_and_one_level_more_is_refused() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    let deepest = "d/".repeat(1024);
    sandbox.shell(&format!("mkdir -p {deepest}"));
    let dockerfile = "FROM base\nCOPY --chown=7 . /\nRUN";
    capped_build(&sandbox, &format!("{dockerfile} chmod 700 /{deepest}"), &["--engine", "fuse"]).succeeds();
    for deeper in [&format!("mkdir /{deepest}d"), "mv /d /tmp/"] {
        capped_build(&sandbox, &format!("{dockerfile} {deeper}"), &[]).fails_with(&["1024 levels"]);
    }
    sandbox.run(&["check"]).succeeds();
    sandbox.shell(&format!("mkdir {deepest}d"));
    capped_build(&sandbox, "FROM scratch\nCOPY . /", &[]).fails_with(&["1024 levels"]);
}

#[test]
fn too_little_memory_is_an_error() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new().with_env("OVERPLY_POOL", "off");
    let build = |megabytes: usize| {
        let mut command = sandbox.build_command("FROM base\nCOPY . /\nRUN true\n");
        command.args(["--no-cache", "-o", "type=oci,dest=../image.tar", "."]);
        Outcome::of(&mut after_script(&format!("ulimit -d {}", megabytes << 10), &command))
    };
    // The workers' stacks take 16 MiB for each core and six more.
    let stacks = 16 * (std::thread::available_parallelism().unwrap().get() + 6);
    build(stacks / 2).fails_with(&["cannot start threads"]);
    for outcome in (stacks..stacks + 64).step_by(8).map(build) {
        let is_orderly =
            outcome.code == Some(0) || (outcome.code == Some(1) && outcome.stderr.contains("error: "));
        assert!(is_orderly && !outcome.stderr.contains("panicked"), "{outcome:?}");
    }
}
