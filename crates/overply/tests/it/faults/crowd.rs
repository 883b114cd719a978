//! Many commands on one store at once, and a context that does not hold still.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use overply_testkit::{BaseImage, Listing, Random, seeds};

use super::workload;
use crate::sandbox::{ENGINES, Outcome, Sandbox, can_build};

/// Repeats `disturb` for as long as `work` runs.
fn beside(mut disturb: impl FnMut() + Send, work: impl FnOnce() + Send) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                disturb();
            }
        });
        let outcome = scope.spawn(work).join();
        is_done.store(true, Ordering::Relaxed);
        assert!(outcome.is_ok());
    });
}

/// Builds that share their first steps, on all engines, each checked.
fn build_at_once(sandbox: &Sandbox, count: usize, args: &[&str]) {
    let archive = |number| sandbox.path(&format!("{number}.tar"));
    let commands: Vec<_> =
        (0..count).map(|number| workload::command(sandbox, "ARG N\nRUN true", &archive(number))).collect();
    thread::scope(|scope| {
        for (number, mut command) in commands.into_iter().enumerate() {
            command.args(["--engine", ENGINES[number % 3], "--build-arg", &format!("N={}", number / 2)]);
            command.args(["-t", &format!("built:{number}")]).args(args);
            scope.spawn(move || {
                Outcome::of(&mut command).succeeds();
                workload::assert_right_image(sandbox, &archive(number));
            });
        }
    });
}

#[test]
fn eight_builds_run_beside_containers_and_a_prune() {
    if !can_build() {
        return;
    }
    for seed in seeds(1) {
        let sandbox = Sandbox::new();
        workload::write_edition(&sandbox, seed);
        sandbox.run(&["load", "-i", BaseImage::busybox().archive().to_str().unwrap()]).succeeds();
        let run = || {
            let script = "seq 3 > /file; cat /file";
            assert_eq!(
                sandbox.run(&["run", BaseImage::NAME, "sh", "-c", script]).succeeds().stdout,
                "1\n2\n3\n"
            );
        };
        let prune = || {
            sandbox.run(&["prune", "-f"]).succeeds();
            sandbox.run(&["check"]).succeeds();
        };
        beside(prune, || beside(run, || build_at_once(&sandbox, 8, &[])));
        sandbox.run(&["prune", "-f"]).succeeds();
        let edition = sandbox.run(&["run", "--rm", "built:7", "cat", "/app/edition"]).succeeds().stdout;
        assert_eq!(edition, seed.to_string());
        workload::assert_sound(&sandbox);
    }
}

#[test]
fn builds_evict_the_cache_from_under_each_other() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new().with_env("OVERPLY_CACHE_LIMIT", "0");
    for seed in seeds(2) {
        workload::write_edition(&sandbox, seed / 2);
        build_at_once(&sandbox, 3, &[]);
    }
    sandbox.run(&["check"]).succeeds();
}

#[test]
fn a_context_that_changes_during_a_build_never_spoils_the_cache() {
    if !can_build() {
        return;
    }
    const DOCKERFILE: &str = "FROM scratch\nCOPY . /";
    let sandbox = Sandbox::new();
    let write = |file: u64, letter: u8| sandbox.write(format!("{}/{file}", file % 2), vec![letter; 300_000]);
    let mut random = Random(0);
    let change = || {
        let path = write(random.below(4), *random.pick(b"ab"));
        if random.below(8) == 0 {
            fs::remove_dir_all(path.parent().unwrap()).unwrap();
        }
        thread::sleep(std::time::Duration::from_millis(random.below(30)));
    };
    beside(change, || {
        for _ in seeds(8) {
            let outcome = sandbox.build(DOCKERFILE, &[]);
            if outcome.code != Some(0) {
                outcome.fails_with(&["changed while the build was reading it"]);
            }
        }
    });
    sandbox.run(&["check"]).succeeds();
    for letters in [b"aaaa", b"bbbb", b"abab"] {
        (0..).zip(letters).for_each(|(file, letter)| drop(write(file, *letter)));
        sandbox.build_and_unpack(DOCKERFILE, &[]).listing().assert_same(&Listing::of(&sandbox.context()));
    }
}
