//! Clients and servers that end in the middle of a build.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{Builder, Server, can_serve, until};
use crate::sandbox::Sandbox;

const STUCK: &str = "FROM base\nRUN echo \"under\"way; sleep 600\n";

fn start_stuck(sandbox: &Sandbox) -> Child {
    let mut command = sandbox.buildx_command(STUCK, &["-o", "type=image,name=half,store=true"]);
    let mut client = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(client.stderr.take().unwrap()).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.contains("underway")));
    std::thread::spawn(|| lines.count());
    client
}

/// Its mounts in the store, its children, and its descriptors but for sockets.
fn holdings(builder: &Builder) -> [usize; 3] {
    let process = format!("/proc/{}", builder.server.0.id());
    let mounts = fs::read_to_string(format!("{process}/mountinfo")).unwrap();
    let entries =
        |name: &str| fs::read_dir(format!("{process}/{name}")).unwrap().flatten().map(|entry| entry.path());
    let children = entries("task").filter_map(|task| fs::read_to_string(task.join("children")).ok());
    let files = entries("fd").filter_map(|descriptor| fs::read_link(descriptor).ok());
    [
        mounts.lines().filter(|line| line.contains(builder.sandbox.store().to_str().unwrap())).count(),
        children.map(|listed| listed.split_whitespace().count()).sum(),
        files
            .filter(|file| {
                file.starts_with(builder.sandbox.store()) && !file.to_string_lossy().contains("overply.db")
            })
            .count(),
    ]
}

#[test]
fn a_client_that_is_interrupted_or_killed_leaves_nothing() {
    if !can_serve() {
        return;
    }
    let builder = Builder::start();
    builder.sandbox.buildx_build("FROM base\nRUN true\n", &[]).succeeds();
    let is_idle = || holdings(&builder) == [0, 0, 1];
    until("the server rests", is_idle);
    for signal in [Signal::INT, Signal::KILL] {
        let mut client = start_stuck(&builder.sandbox);
        assert!(!is_idle());
        kill_process(Pid::from_child(&client), signal).unwrap();
        assert!(!client.wait().unwrap().success());
        until("the server lets go", is_idle);
    }
    assert_eq!(builder.sandbox.shell("ls ../store/tmp"), "");
    assert!(!builder.sandbox.run(&["images"]).succeeds().stdout.contains("half"));
}

#[test]
fn a_server_that_is_stopped_or_killed_can_start_again() {
    if !can_serve() {
        return;
    }
    let Builder { mut server, sandbox } = Builder::start();
    sandbox.run(&["serve", "--addr", &sandbox.socket()]).fails_with(&["in use"]);
    for (signal, is_orderly) in [(Signal::TERM, true), (Signal::KILL, false)] {
        let mut client = start_stuck(&sandbox);
        sandbox.build("FROM base\nRUN true\n", &[]).succeeds();
        kill_process(Pid::from_child(&server.0), signal).unwrap();
        assert_eq!([server.0.wait().unwrap().success(), !sandbox.path("socket").exists()], [is_orderly; 2]);
        assert!(!client.wait().unwrap().success());
        server = Server::on(&sandbox, &[]);
    }
    until("the next server clears up", || sandbox.shell("ls ../store/tmp").is_empty());
    assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains(sandbox.store().to_str().unwrap()));
    sandbox.buildx_build("FROM base\nRUN true\n", &[]).succeeds();
    sandbox.run(&["check"]).succeeds();
    assert!(!sandbox.run(&["images"]).succeeds().stdout.contains("half"));
}
