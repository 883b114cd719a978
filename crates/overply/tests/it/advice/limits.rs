//! Input at and past the limits of docs/compatibility.md, under caps on memory and processor time.

use std::process::Command;

use overply_testkit::{Need, require};

use crate::sandbox::{Outcome, Sandbox};

/// Past a cap, the kernel or the allocator ends the program with a signal.
fn run_capped(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    let plain = sandbox.command();
    let mut capped = Command::new("prlimit");
    capped.args(["--data=700000000", "--cpu=20", "--core=0"]).arg(plain.get_program()).args(args);
    capped.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // The stack of every thread counts as data.
    Outcome::of(capped.env("RAYON_NUM_THREADS", "2").current_dir(sandbox.context()))
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, commands: &[&str], message: &str) {
    for command in commands {
        let outcome = run_capped(sandbox, &[command, "."]).fails_with(&[message]);
        assert!(outcome.stderr.len() < 10_000, "{command} printed {} bytes: {message}", outcome.stderr.len());
    }
}

#[test]
fn dockerfiles_past_a_limit_are_refused() {
    if !require(&[Need::Program("prlimit")]) {
        return;
    }
    let sandbox = Sandbox::new();
    let large = format!("ENV a=0123456789abcdef\n{}", "ENV a=$a$a\n".repeat(15));
    for (body, message) in [
        ("#".repeat(5 << 20), "limit of 4 MiB"),
        ("USER a\n".repeat(10_001), "limit of 10000 instructions"),
        (format!("COPY {}a b", "--exclude=a ".repeat(1_001)), "limit"),
        (format!("RUN cat {}\n{}", "<<E ".repeat(1_001), "E\n".repeat(1_001)), "limit"),
        (format!("ENV a=a\n{}", "ENV a=$a$a\n".repeat(64)), "limit"),
        (format!("ENV a={}{}", "${a:-".repeat(100_000), "}".repeat(100_000)), "limit"),
        (format!("{large}ENV b=${{a//*a*a*a*a*x/y}}"), "limit"),
        (format!("{large}{}", "RUN true\n".repeat(9_000)), "limit"),
        (format!("COPY {} /", "*a".repeat(3_000)), "4096"),
    ] {
        sandbox.write("Dockerfile", format!("FROM scratch\n{body}\n"));
        assert_refused(&sandbox, &["lint", "build"], message);
    }
    sandbox.shell("truncate -s 100G Dockerfile");
    assert_refused(&sandbox, &["lint", "build"], "limit of 4 MiB");
}

#[test]
fn ignore_files_past_a_limit_are_refused() {
    if !require(&[Need::Program("prlimit")]) {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("Dockerfile", "FROM scratch\nCOPY . /\n");
    for (rules, message) in [
        ("#".repeat(5 << 20), "4 MiB"),
        ("a\n".repeat(20_001), "20000 patterns"),
        ("*a".repeat(500_000), "4096"),
    ] {
        sandbox.write(".dockerignore", rules);
        assert_refused(&sandbox, &["lint", "context", "build"], message);
    }
    sandbox.shell("truncate -s 100G .dockerignore");
    assert_refused(&sandbox, &["lint", "context", "build"], "4 MiB");
}

#[test]
fn the_worst_within_the_limits_still_finishes() {
    if !require(&[Need::Program("prlimit")]) {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write(format!("{}{}", "a/".repeat(40), "a".repeat(200)), "");
    sandbox.write(".dockerignore", format!("{}{}[b]\n", "**/a/".repeat(20), "*a".repeat(100)));
    assert_eq!(run_capped(&sandbox, &["context", "--json"]).succeeds().json()["files"], 2);

    sandbox.write("Dockerfile", format!("FROM base\n{}", "RUN apk add a\n".repeat(3_000)));
    assert!(run_capped(&sandbox, &["lint"]).succeeds().stdout.ends_with("3,000 notes\n"));
    let nested = |count: usize| {
        let pairs = [
            ("(", ""),
            ("$((", "))"),
            ("time ", ""),
            ("coproc ", ""),
            ("{", ""),
            ("a[", "]=1"),
            ("\"${a:-", "}\""),
        ];
        pairs.map(|(open, close)| format!("RUN {}a{}\n", open.repeat(count), close.repeat(count))).concat()
    };
    sandbox.write("Dockerfile", format!("FROM base\n{}", nested(10_000)));
    assert!(run_capped(&sandbox, &["lint"]).succeeds().stdout.ends_with("7 notes\n"));
    sandbox.write("Dockerfile", format!("FROM base\n{}", [64, 500, 1_000].map(nested).concat()));
    run_capped(&sandbox, &["lint"]).succeeds();
}
