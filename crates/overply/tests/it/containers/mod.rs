//! Containers, volumes and the pool.

mod bad_input;
mod clone;
mod copy;
mod databases;
mod detached;
mod doctor;
mod exec;
mod layer;
mod lifecycle;
mod options;
mod pause;
mod pool;
mod signals;
mod volumes;

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use overply_testkit::{Need, require};
use rustix::process::{Pid, Signal};
use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox};

/// Prints a line once it runs, and ends by itself if a test fails.
const IDLE: &str = "echo ready; exec sleep 300";

/// The sandbox with the image `base` in its store, unless this machine cannot run containers.
fn loaded(sandbox: Sandbox) -> Option<Sandbox> {
    require(&[Need::Root, Need::BaseImage]).then(|| {
        Outcome::of(sandbox.command().args(["load", "-i"]).arg((sandbox.base)().archive())).succeeds();
        sandbox
    })
}

/// A sandbox whose detached containers end with it.
struct Services(Sandbox);

impl Services {
    fn new(sandbox: Sandbox) -> Option<Self> {
        loaded(sandbox).map(Self)
    }

    /// Starts a script in the background, and returns once it has printed `ready`.
    #[track_caller]
    fn detach(&self, words: &str, text: &str) -> String {
        let id = sh(self, &format!("-d {words}"), text).trim().to_owned();
        eventually("the start", || stdout(self, &format!("logs {id}")).contains("ready"));
        id
    }

    #[track_caller]
    fn inspect(&self, name: &str, template: &str) -> String {
        self.run(&["inspect", "-f", template, name]).succeeds().stdout.trim().to_owned()
    }

    #[track_caller]
    fn exec(&self, words: &str, text: &str) -> String {
        Outcome::of(command(self, &format!("exec {words} sh -ec")).arg(text)).succeeds().stdout
    }

    /// A container's first process, then its supervisor, its helper and its monitor.
    fn processes(&self, name: &str) -> Vec<Pid> {
        let parent = |pid: &String| Some(self.shell(&format!("ps -o ppid= -p {pid}")).trim().to_owned());
        let pids = std::iter::successors(Some(self.inspect(name, "{{.State.Pid}}")), parent).take(4);
        pids.map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect()
    }
}

impl std::ops::Deref for Services {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        overply(self, &format!("rm -f {}", overply(self, "ps -q").stdout));
    }
}

/// The binary with arguments that hold no spaces.
fn command(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.command();
    command.args(words.split_whitespace());
    command
}

fn overply(sandbox: &Sandbox, words: &str) -> Outcome {
    Outcome::of(&mut command(sandbox, words))
}

#[track_caller]
fn stdout(sandbox: &Sandbox, words: &str) -> String {
    overply(sandbox, words).succeeds().stdout
}

#[track_caller]
fn json(sandbox: &Sandbox, words: &str) -> Value {
    overply(sandbox, words).succeeds().json()
}

/// `run`, with `words` up to the image, of a shell script.
fn script(sandbox: &Sandbox, words: &str, script: &str) -> Command {
    let mut command = command(sandbox, &format!("run {words} sh -ec"));
    command.arg(script);
    command
}

#[track_caller]
fn sh(sandbox: &Sandbox, words: &str, text: &str) -> String {
    Outcome::of(&mut script(sandbox, words, text)).succeeds().stdout
}

/// Makes the image `name` of what a script does to `base`.
#[track_caller]
fn bake(sandbox: &Sandbox, name: &str, text: &str, changes: &[&str]) {
    sh(sandbox, "--name oven base", text);
    let changes = changes.iter().flat_map(|change| ["-c", change]);
    Outcome::of(command(sandbox, "commit").args(changes).args(["oven", name])).succeeds();
    stdout(sandbox, "rm oven");
}

#[track_caller]
fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let tries = (0..3000).map(|attempt| std::thread::sleep(Duration::from_millis(attempt.min(20))));
    assert!(tries.into_iter().any(|()| condition()), "{what} did not happen");
}

/// A command in the background, killed when dropped.
struct Background {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Background {
    /// Returns once the command has printed `ready`.
    #[track_caller]
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut started = Self { stdout: BufReader::new(child.stdout.take().unwrap()), child };
        assert_eq!(started.line(), "ready");
        started
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    fn exit_code(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
