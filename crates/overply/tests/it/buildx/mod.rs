//! `overply serve`, driven by the real buildx and Compose.

mod contexts;
mod credentials;
mod drivers;
mod lifetime;
mod outputs;
mod reports;
mod space;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use overply_testkit::{Need, find_program, require};

use crate::sandbox::{Outcome, Sandbox, can_build};

fn can_serve() -> bool {
    can_build() && require(&[Need::Program("docker-buildx")])
}

#[track_caller]
fn until(what: &str, is_true: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_true() {
        assert!(started.elapsed() < Duration::from_secs(60), "never: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A server on a sandbox's store, which is buildx's current builder there.
struct Builder {
    server: Server,
    sandbox: Sandbox,
}

struct Server(Child);

impl Server {
    fn start(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let first = lines.next().unwrap_or_default();
        assert!(first.starts_with("Listening on"), "{first}");
        std::thread::spawn(|| lines.for_each(|line| eprintln!("server: {line}")));
        Self(child)
    }

    fn on(sandbox: &Sandbox, args: &[&str]) -> Self {
        let mut command = sandbox.command();
        command.args(["serve", "--addr", &sandbox.socket()]).args(args);
        Self::start(command)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

impl Builder {
    fn start() -> Self {
        Self::start_with(Sandbox::new(), &[])
    }

    fn start_with(sandbox: Sandbox, args: &[&str]) -> Self {
        let sandbox = sandbox.with_env("OVERPLY_POOL", "off");
        let server = Server::on(&sandbox, args);
        sandbox.buildx(&["create", "--name", "fast", "--driver", "remote", &sandbox.socket()]).succeeds();
        Self { server, sandbox }
    }
}

impl Sandbox {
    fn socket(&self) -> String {
        format!("unix://{}", self.path("socket").display())
    }

    /// One of Docker's programs, with a configuration of its own and no Docker to talk to.
    fn client(&self, program: &str) -> Command {
        let mut command = Command::new(find_program(program).unwrap());
        command.env_clear().current_dir(self.context()).stdin(Stdio::null()).env("PATH", "/usr/bin:/bin");
        command.env("HOME", self.path("client")).env("DOCKER_CONFIG", self.path("client"));
        command.env("DOCKER_HOST", format!("unix://{}", self.path("no-docker").display()));
        command.env("BUILDX_BUILDER", "fast").env("BUILDKIT_PROGRESS", "plain");
        command
    }

    fn buildx(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.client("docker-buildx").args(args))
    }

    /// `buildx build` of `dockerfile` and the context, with `base` defined.
    fn buildx_command(&self, dockerfile: &str, args: &[&str]) -> Command {
        self.write("Dockerfile", dockerfile);
        let mut command = self.client("docker-buildx");
        command
            .args(["build", "--build-context", &format!("base={}", (self.base)().context()), "."])
            .args(args);
        command
    }

    fn buildx_build(&self, dockerfile: &str, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.buildx_command(dockerfile, args))
    }
}
