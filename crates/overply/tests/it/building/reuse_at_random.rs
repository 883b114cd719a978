//! Random steps and random edits: whatever `--reuse-steps` skips, the files are those of a build without cache.
//!
//! A seed is fifty rounds, each an edit to the files of one stage. Odd seeds go through a shared cache.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use overply_testkit::{BaseImage, Listing, Need, Random, install_program, require, seeds};

use crate::sandbox::{Outcome, Sandbox, can_build};

const STAGES: usize = 10;
const EDITS: usize = 5;

/// `P` and `Q` stand for paths.
const COMMANDS: &[&str] = &[
    "cat P",
    "stat -c '%F %s %a %u %h' P",
    "stat -L -c '%F %s' P",
    "ls -a P",
    "find P",
    "echo P/*",
    "test -e P; echo $?",
    "test P -ef Q; echo $?",
    "readlink -f P",
    "./P",
    "map P",
    "map P x",
    "mv -T P Q",
    "mv -T P Q",
    "mv -T P Q; mkdir P",
    "mv -T P x; mv -T Q P; mv -T x Q",
    "rm -r Q; mkdir -p Q; mv P Q/",
    "mv P y; cat y/Q; mv y/Q P",
    "echo more >>P",
    "echo other >P",
    "rm P",
    "rm -r P",
    "rmdir P",
    "mkdir -p P",
    "chmod 710 P",
    "chown -R 7 P",
    "ln P Q",
    "ln -s P Q",
    "cp -a P Q",
];

fn base() -> BaseImage {
    BaseImage::custom(include_str!("map.c"), |root| {
        let directory = tempfile::tempdir().unwrap();
        let (source, program) = (directory.path().join("map.c"), directory.path().join("map"));
        fs::write(&source, include_str!("map.c")).unwrap();
        Outcome::of(Command::new("cc").arg(source).arg("-o").arg(&program)).succeeds();
        install_program(root, program.to_str().unwrap());
    })
}

fn stage(number: usize, random: &mut Random) -> String {
    let mut text = format!("FROM base AS s{number}\nCOPY {number} /t/files\n");
    for step in 0..1 + random.below(4) / 3 {
        text += &format!("RUN --network=none cd /t/files; exec >/t/log{step} 2>&1; ");
        for _ in 0..=random.below(4) {
            text += &random.pick(COMMANDS).replace('P', &random.path()).replace('Q', &random.path());
            text += "; ";
        }
        text += &format!(": {number}\n");
    }
    text
}

/// Tries until one works.
fn edit(root: &Path, random: &mut Random) {
    loop {
        let (path, other) = (root.join(random.path()), random.path());
        let done = match random.below(12) {
            0..=3 => fs::write(&path, format!("#!/bin/sh\necho {}\n", random.below(12))),
            4 => fs::create_dir(&path),
            5 => fs::remove_file(&path).or_else(|_| fs::remove_dir(&path)),
            6 => symlink(format!("{}{other}", random.pick(&["", "../"])), &path),
            7 => fs::hard_link(root.join(other), &path),
            8 => fs::rename(root.join(other), &path),
            9 => File::open(&path).and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH)),
            _ => fs::set_permissions(&path, Permissions::from_mode(*random.pick(&[0o755, 0o700]))),
        };
        if done.is_ok() {
            return;
        }
    }
}

fn dockerfile(stages: &[String], wanted: &[usize]) -> String {
    let copies: String =
        wanted.iter().map(|number| format!("COPY --from=s{number} /t /{number}\n")).collect();
    format!("{}FROM scratch\n{copies}", stages.concat())
}

/// Gives how many steps were reused.
fn play(seed: u64) -> usize {
    let (mut random, mut sandbox) = (Random(seed), Sandbox::new().with_env("OVERPLY_POOL", "off"));
    sandbox.base = base;
    let (all, mut reused) = (Vec::from_iter(0..STAGES), 0);
    let stages = Vec::from_iter(all.iter().map(|&number| stage(number, &mut random)));
    let roots = Vec::from_iter(all.iter().map(|number| sandbox.context().join(number.to_string())));
    for root in &roots {
        ["a/a", "a/b", "b/c", "c"].iter().for_each(|path| fs::create_dir_all(root.join(path)).unwrap());
        (0..20).for_each(|_| edit(root, &mut random));
    }
    let path = |name: &str| sandbox.path(name).to_str().unwrap().to_owned();
    let from = format!("--cache-from=type=local,src={}", path("cache"));
    let to = format!("--cache-to=type=local,dest={},mode=max", path("cache"));
    for round in 0..=EDITS {
        let [found, expected] = ["found", "expected"].map(|name| path(&format!("{name}{round}")));
        let store = path(&format!("store{}", if seed % 2 == 1 { round / 2 } else { 0 }));
        let mut flags = vec!["--reuse-steps", "--store", &store, "-o", &found];
        flags.extend([&*from, &*to].into_iter().filter(|_| seed % 2 == 1));
        let events = sandbox.build_events(&dockerfile(&stages, &all), &flags);
        reused += events.reuses().len();
        let texts = Vec::from_iter(events.named("step_reused").map(|event| event["text"].as_str().unwrap()));
        let was_spared = |number: &usize| texts.iter().any(|text| text.ends_with(&format!(": {number}")));
        let spared = Vec::from_iter(all.iter().copied().filter(was_spared));
        if !spared.is_empty() {
            sandbox
                .build(&dockerfile(&stages, &spared), &["--no-cache", "--engine=fuse", "-o", &expected])
                .succeeds();
        }
        for number in spared {
            let [found, expected] =
                [&found, &expected].map(|all| Listing::of(&Path::new(all).join(number.to_string())));
            assert_eq!(found.differences(&expected), "", "seed {seed}, round {round}:\n{}", stages[number]);
        }
        roots.iter().for_each(|root| edit(root, &mut random));
    }
    reused
}

#[test]
fn reuse_at_random_gives_the_files_of_a_build_without_cache() {
    if !can_build() || !require(&[Need::Path("/dev/fuse"), Need::Program("cc")]) {
        return;
    }
    let reused = Vec::from_iter(seeds(2).map(play));
    println!(
        "{} steps were reused in {} rounds",
        reused.iter().sum::<usize>(),
        reused.len() * STAGES * EDITS
    );
    assert!(reused.iter().all(|&count| count > 0), "{reused:?}");
}
