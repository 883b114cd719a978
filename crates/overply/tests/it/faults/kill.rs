//! `kill -9` and Ctrl-C at random moments. `OVERPLY_TEST_SEEDS=200` tries that many.

use std::collections::HashMap;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use overply_testkit::{BaseImage, Need, Random, Registry, require, seeds};
use rustix::process::Signal;

use super::watched::{Watched, can_watch, wait_until};
use super::workload;
use crate::sandbox::{ENGINES, Sandbox, can_build};

const VICTIMS: [&str; 5] = ["build", "pull", "commit", "prune", "run"];
const FILL: &str = "for name in $(seq 50); do seq 2000 > /tmp/$name; done";
const FINGERPRINT: &str = "cat /tmp/* /bin/busybox /data/kept | sha256sum";

#[test]
fn a_kill_at_any_moment_loses_nothing() {
    if !can_build() || !can_watch() || !require(&[Need::Registry]) {
        return;
    }
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let remote = format!("{}/remote", registry.address());
    sandbox.run(&["load", "-i", BaseImage::busybox().archive().to_str().unwrap()]).succeeds();
    sandbox.build(&format!("FROM base\nRUN {FILL}"), &["-t", "earlier"]).succeeds();
    sandbox.build(&format!("FROM base\nRUN {FILL}\nRUN seq 300000 > /large"), &["-t", &remote]).succeeds();
    sandbox.run(&["push", &remote]).succeeds();
    let in_image = |image: &str, script: &str| {
        sandbox.run(&["run", "--rm", "-v", "data:/data", image, "sh", "-ec", script]).succeeds().stdout
    };
    let fingerprint = in_image("earlier", &format!("seq 999 > /data/kept; {FINGERPRINT}"));

    let mut durations: HashMap<&str, Duration> = HashMap::new();
    for seed in seeds(VICTIMS.len() as u64) {
        let (mut random, victim) = (Random(!seed), VICTIMS[seed as usize % VICTIMS.len()]);
        let engine = ENGINES[seed as usize % ENGINES.len()];
        let start = |edition| Watched::start(&sandbox, &prepare(&sandbox, victim, engine, edition, &remote));
        let duration = *durations.entry(victim).or_insert_with(|| {
            let (mut rehearsal, started) = (start(!seed), Instant::now());
            assert!(rehearsal.wait().success(), "{}", rehearsal.log());
            started.elapsed()
        });
        let delay = duration * random.below(1000) as u32 / 1000;
        // A command that ended first is tried again, with less time.
        for attempt in 0..16 {
            let mut watched = start(seed * 16 + attempt);
            std::thread::sleep(delay / (1 << attempt));
            watched.signal(Signal::KILL);
            let status = watched.wait();
            println!("seed {seed}: {victim} on {engine}: {status}");
            assert!(status.code().is_none_or(|code| code == 0), "{}", watched.log());
            watched.assert_nothing_is_left();
            if !status.success() {
                break;
            }
        }

        workload::assert_sound(&sandbox);
        assert_eq!(in_image("earlier", FINGERPRINT), fingerprint);
        match victim {
            "pull" => {
                sandbox.run(&["pull", &remote]).succeeds();
                assert_eq!(in_image(&remote, FINGERPRINT), fingerprint);
            }
            "commit" => {
                sandbox.run(&["commit", "victim", "committed"]).succeeds();
                assert_eq!(in_image("committed", FINGERPRINT), fingerprint);
            }
            _ => {}
        }
    }
    sandbox.run(&["prune", "-f", "--all"]).succeeds();
    let left = sandbox.run(&["check", "--json"]).succeeds().json();
    assert_eq!((&left["checked"]["blobs"], &left["checked"]["snapshots"]), (&0.into(), &0.into()));
    assert_eq!(fs::read_dir(sandbox.store().join("tmp")).unwrap().count(), 0);
}

/// Sees to it that `victim` has work to do, and gives its command.
fn prepare(sandbox: &Sandbox, victim: &str, engine: &str, edition: u64, remote: &str) -> Command {
    let container = [
        "--engine",
        engine,
        "run",
        "--name",
        "victim",
        "-v",
        "data:/data",
        BaseImage::NAME,
        "sh",
        "-c",
        FILL,
    ];
    workload::write_edition(sandbox, edition);
    // It may not exist.
    sandbox.run(&["rm", "victim"]);
    let mut command = sandbox.command();
    match victim {
        "build" => {
            command = workload::command(sandbox, "", &sandbox.path("victim.tar"));
            command.args(["-t", "built"])
        }
        "pull" => {
            sandbox.run(&["rmi", remote]).succeeds();
            sandbox.run(&["prune", "-f"]).succeeds();
            command.args(["pull", remote])
        }
        "commit" => {
            sandbox.run(&container).succeeds();
            command.args(["commit", "victim", "committed"])
        }
        "prune" => {
            sandbox.run(&container).succeeds();
            sandbox.build("FROM base\nCOPY . /", &[]).succeeds();
            command.args(["prune", "-f"])
        }
        _ => command.args(container),
    }
    .env("OVERPLY_ENGINE", engine);
    command
}

#[test]
fn ctrl_c_or_a_kill_ends_a_running_step() {
    if !can_build() || !can_watch() {
        return;
    }
    let signals = [Signal::INT, Signal::KILL];
    for (engine, signal) in
        ["overlay", "fuse"].into_iter().flat_map(|engine| signals.map(|signal| (engine, signal)))
    {
        let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine);
        let archive = sandbox.path("out.tar");
        fs::write(&archive, "earlier").unwrap();
        let finished = "FROM base\nRUN echo first$((1 + 1))\n";
        let endless = format!("{finished}RUN trap '' INT TERM; sleep 999 & echo second$((1 + 1)); sleep 999");
        let mut command = sandbox.build_command(&endless);
        let mut watched = Watched::start(&sandbox, command.args(["-o", "type=oci,dest=../out.tar", "."]));
        wait_until("the step runs", || watched.log().contains("second2"));
        watched.signal(signal);
        assert_eq!(watched.wait().code(), (signal == Signal::INT).then_some(130), "{}", watched.log());
        assert!(watched.log().contains("first2"));
        watched.assert_nothing_is_left();
        assert_eq!(fs::read_to_string(&archive).unwrap(), "earlier");
        let is_cached = !sandbox.build(finished, &[]).succeeds().stderr.contains("first2");
        assert!(is_cached || signal == Signal::KILL);
    }
}

/// `doctor --measure` spends its time waiting for a filesystem that it serves itself.
#[test]
fn a_kill_ends_a_process_that_uses_its_own_mount() {
    if !can_build() || !can_watch() {
        return;
    }
    let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", "fuse");
    for seed in seeds(5) {
        let mut watched =
            Watched::start(&sandbox, sandbox.command().args(["doctor", "--measure", "--size", "8MiB"]));
        // The probe of the engine, which comes before the report, has a mount too.
        wait_until("it measures", || watched.log().contains("ids") && watched.has_mounted("fuse.overply"));
        std::thread::sleep(Duration::from_millis(Random(!seed).below(20)));
        watched.signal(Signal::KILL);
        assert_eq!(watched.wait().code(), None, "{}", watched.log());
        watched.assert_nothing_is_left();
    }
}

#[test]
fn ctrl_c_at_any_moment_leaves_a_whole_output_or_none() {
    if !can_build() || !can_watch() {
        return;
    }
    let sandbox = Sandbox::new();
    workload::write_edition(&sandbox, u64::MAX);
    let started = Instant::now();
    workload::assert_sound(&sandbox);
    let duration = started.elapsed();
    for seed in seeds(3) {
        let (mut random, outputs) = (Random(!seed), sandbox.path(&format!("outputs-{seed}")));
        fs::create_dir(&outputs).unwrap();
        workload::write_edition(&sandbox, seed);
        let mut watched =
            Watched::start(&sandbox, &workload::command(&sandbox, "", &outputs.join("out.tar")));
        std::thread::sleep(duration * random.below(500) as u32 / 1000);
        watched.signal(Signal::INT);
        let status = watched.wait();
        println!("seed {seed}: {status}");
        watched.assert_nothing_is_left();
        let written: Vec<_> = fs::read_dir(&outputs).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(written.len() == 1 || (written.is_empty() && !status.success()), "{status}: {written:?}");
        written.iter().for_each(|archive| workload::assert_right_image(&sandbox, archive));
        workload::assert_sound(&sandbox);
    }
}
